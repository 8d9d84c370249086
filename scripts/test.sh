#!/usr/bin/env bash
# test.sh [PYTEST ARGUMENTS]: install every extra that runs on a CPU, and run the tests.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install test,lint
cd "$root"
exec "$venv/bin/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup "$@"
