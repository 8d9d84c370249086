#!/usr/bin/env bash
# sft.sh MODEL TASK [FLAGS]: fine-tune on the teacher's dialogues.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
run_foresight sft "$@"
