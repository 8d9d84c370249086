#!/usr/bin/env bash
# quickstart.sh [MODEL [TASK]] [FLAGS]: every stage, then one table and a sample game.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight demo "$@"
