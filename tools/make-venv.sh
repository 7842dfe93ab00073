#!/bin/sh
# Usage: make-venv.sh FOLDER REQUIREMENTS...
# Makes or updates a virtual environment, with uv if it is on the PATH. $PYTHON names the interpreter.
set -eu

folder=$1
shift
python=${PYTHON:-python3}
for file in "$@"; do
  set -- "$@" -r "$file"
  shift
done

echo "Installing Python packages into $folder" >&2
if command -v uv >/dev/null; then
  [ -x "$folder/bin/python" ] || uv venv -q --python "$python" "$folder"
  # Trusts the system's certificates, as a proxy or a mirror may need.
  UV_NATIVE_TLS=1 uv pip install -q --python "$folder/bin/python" "$@"
else
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    "$(dirname "$0")/system-packages.sh" python3-venv
  fi
  [ -x "$folder/bin/pip" ] || "$python" -m venv "$folder"
  # Compiling every module of PyTorch ahead of time would cost more than it saves.
  "$folder/bin/pip" install -q --no-compile --disable-pip-version-check "$@"
fi
