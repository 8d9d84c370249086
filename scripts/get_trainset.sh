#!/usr/bin/env bash
# get_trainset.sh MODEL TASK [FLAGS]: label the episodes with rewards.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight trainset "$@"
