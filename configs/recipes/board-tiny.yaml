# The games of PettingZoo, OpenSpiel and TextArena, for `tiny`.
chat: {legal_only: true}
tiny: {steps: 100}
data: {dialogues: 512}
train: {learning_rate: 1.0e-3}
