#!/bin/sh
# Usage: make-venv.sh FOLDER REQUIREMENTS...
# Makes or updates a virtual environment. $PYTHON names the interpreter. uv does the work, as it downloads and unpacks
# PyTorch's gigabytes in parallel; if it is not on the PATH, pip first installs it beside FOLDER.
set -eu

folder=$1
shift
python=${PYTHON:-python3}
for file in "$@"; do
  set -- "$@" -r "$file"
  shift
done

if ! uv=$(command -v uv); then
  home=$(dirname "$folder")/uv
  uv=$home/bin/uv
  if [ ! -x "$uv" ]; then
    "$python" -c 'import ensurepip' 2>/dev/null || "$(dirname "$0")/system-packages.sh" python3-venv
    "$python" -m venv "$home"
    "$home/bin/pip" install -q --disable-pip-version-check uv
  fi
  # uv does not read pip's settings.
  index=${PIP_INDEX_URL:-$("$home/bin/pip" config get global.index-url 2>/dev/null || true)}
  [ -z "$index" ] || export UV_DEFAULT_INDEX="${UV_DEFAULT_INDEX:-$index}"
fi

echo "Installing Python packages into $folder" >&2
[ -x "$folder/bin/python" ] || "$uv" venv -q --python "$python" "$folder"
# Trusts the system's certificates, as a proxy or a mirror may need.
UV_NATIVE_TLS=1 "$uv" pip install -q --python "$folder/bin/python" "$@"
