#!/usr/bin/env bash
# check_gpu.sh [--rehearse] [--out FOLDER]: every stage on random weights of Llama-3-8B's shape, with no download.
# It runs in $PYTHON, or in .venv, or in the active environment if that has PyTorch. Failing those, it makes .venv.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
python=${PYTHON:-python3}
if [[ -z ${PYTHON:-} && -d $venv ]] || ! "$python" -c 'import importlib.util as u; exit(not u.find_spec("torch"))'; then
  compgen -G "$venv/installed-*" >/dev/null || install
  python=$venv/bin/python
fi
PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m benchmarks.gpu_check "$@"
