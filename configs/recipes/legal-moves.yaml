# For a game that lists its moves, and a model too small to write them unaided.
chat: {legal_only: true}
