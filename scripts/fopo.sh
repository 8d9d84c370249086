#!/usr/bin/env bash
# fopo.sh MODEL TASK [FLAGS]: Foresight Policy Optimization, after any earlier stage that is missing.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight train --algo fopo "$@"
