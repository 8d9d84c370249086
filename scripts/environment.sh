# Sourced by the other scripts: finds Foresight, or installs it into .venv.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv="$root/.venv"

# install [EXTRAS]: does nothing if these extras of this pyproject.toml and constraints.txt are installed.
install() {
  local stamp="$venv/installed-${1:-core}" wanted
  wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
  [[ -f "$stamp" && $(<"$stamp") == "$wanted" ]] && return
  if [[ ! -x "$venv/bin/pip" ]]; then
    "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
      echo "error: Foresight needs Python 3.11 or newer. Name one with PYTHON=/path/to/python." >&2
      exit 2
    }
    "${PYTHON:-python3}" -m venv "$venv"
  fi
  echo "Installing Foresight into $venv" >&2
  (cd "$root" && "$venv/bin/python" -m pip install --constraint constraints.txt --editable ".${1:+[$1]}" >&2)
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
