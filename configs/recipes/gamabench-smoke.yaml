# GAMABench's games in seconds, at a table of three.
gamabench: {players: 3, rounds: 2}
chat: {reply_tokens: null, legal_only: true}
bench: {runs: 2}
tiny: {steps: 20}
data: {dialogues: 16}
play: {games: 32}
