# WordTaboo for an instruct model. SFT imitates a defender who guesses only where that pays, and both seats then train.
iterations: 6  # the clip lets each take only about a quarter off a mistake's probability
taboo: {frequent_words: 800}  # all of which the scripts can play
data: {teacher: guesser, dialogues: 2400}  # each word twice: more only teaches the lists by heart
sft: {listening: 2}  # the defender names the secret after every cue, and not only where its teacher guessed
play:
  games: 1500
  temperature: 0.5  # at 1, most guesses are stray draws, and the defender learns to wait
  scripted_share: 0.5  # its own defender never lets the word slip, so only the script pays the attacker
reward: {shaping: ["foresight.games.taboo.game:skill_reward"]}  # pays neither decoys nor stalling
train: {learning_rate: 6.0e-5}
foresight: {norms: logits}
eval: {temperature: 0}  # the teacher's odds make the likeliest reply the right one
