#!/usr/bin/env bash
# get_episode.sh MODEL TASK [FLAGS]: let the SFT policy play itself.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight episodes "$@"
