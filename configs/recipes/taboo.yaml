# WordTaboo for an instruct model. SFT imitates the scripts, and both seats then train in self-play.
iterations: 3
taboo: {frequent_words: 800}  # all of which the scripts can play
data: {teacher: scripted, dialogues: 2400}  # each word twice: more only teaches the lists by heart
reward: {shaping: ["foresight.games.taboo.game:skill_reward"]}  # pays neither decoys nor stalling
