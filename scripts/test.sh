#!/usr/bin/env bash
# test.sh [--all] [PYTEST ARGUMENTS]: install every extra that runs on a CPU, and run the quick tests, or all of them.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
install test,lint
cd "$root"
chosen="not slow"
if [[ ${1:-} == --all ]]; then
  chosen="" && shift
fi
# The tests start many processes, and where Python is told to keep no bytecode each would compile the source anew.
"$venv/bin/python" -m compileall -q foresight benchmarks
# One worker more than cores, since tests also wait for servers and browsers.
workers=$("$venv/bin/python" -c 'from foresight.runtime import usable_cores; print(min(4, usable_cores() + 1))')
exec "$venv/bin/python" -m pytest --numprocesses "$workers" --dist loadgroup -m "$chosen" "$@"
