# TrustAndSplit for an instruct model. SFT imitates a teacher who shows every move, and both seats train in self-play.
chat: {reply_tokens: 48}
data: {teacher: erratic, dialogues: 1000}
play: {plays: 16}
train: {beta: 0.3, turns_per_step: 640}  # a deal pays up to 100 points, and a batch is one whole group
