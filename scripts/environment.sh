# Sourced by the other scripts: finds Foresight, or installs it into .venv.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv="$root/.venv"

# A .venv that was made for GPUs stays so on a login node. FORESIGHT_INSTALL=gpu or cpu settles the matter.
wants_gpu() {
  case "${FORESIGHT_INSTALL:-}" in
    gpu) return 0 ;;
    cpu) return 1 ;;
    "") [[ -f "$venv/for-gpu" || $(nvidia-smi -L 2>/dev/null) == *"UUID: GPU"* ]] ;;
    *) echo "error: FORESIGHT_INSTALL must be gpu or cpu." >&2 && exit 2 ;;
  esac
}

# install [EXTRAS]: does nothing if these extras of this pyproject.toml are installed, with these pins.
install() {
  local stamp="$venv/installed-${1:-core}" extras=${1:-} pins=constraints.txt wanted
  if wants_gpu; then
    extras=vllm,deepspeed${extras:+,$extras} pins=constraints-gpu.txt
  fi
  wanted=$(cat "$root/pyproject.toml" "$root/$pins" | cksum)
  [[ -f "$stamp" && $(<"$stamp") == "$wanted" ]] && return
  if [[ ! -x "$venv/bin/pip" ]]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
      echo "error: Foresight needs Python 3.11 or newer. Name one with PYTHON=/path/to/python." >&2
      exit 2
    }
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  echo "Installing Foresight into $venv" >&2
  (cd "$root" && "$venv/bin/python" -m pip install --constraint "$pins" --editable ".${extras:+[$extras]}" >&2)
  if wants_gpu; then touch "$venv/for-gpu"; else rm -f "$venv/for-gpu"; fi
  echo "$wanted" >"$stamp"
}

# An active environment that has Foresight, such as conda's, serves when there is no .venv.
run_foresight() {
  if [[ ! -d "$venv" ]] && command -v foresight >/dev/null; then
    exec foresight "$@"
  fi
  # After a `git pull` that changed the dependencies, the extras that were installed are brought up to date.
  local stamp
  for stamp in "$venv"/installed-*; do
    [[ -f "$stamp" ]] || continue
    stamp=${stamp##*/installed-}
    install "${stamp#core}"
  done
  [[ -x "$venv/bin/foresight" ]] || install
  exec "$venv/bin/foresight" "$@"
}
