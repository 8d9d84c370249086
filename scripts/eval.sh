#!/usr/bin/env bash
# eval.sh MODEL TASK [--checkpoint base|sft|ppo|fopo|PATH] [FLAGS]: play held-out games.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight eval "$@"
