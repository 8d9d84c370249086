#!/usr/bin/env bash
# ppo.sh MODEL TASK [FLAGS]: SelfPlayPPO, after any earlier stage that is missing.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight train --algo ppo "$@"
