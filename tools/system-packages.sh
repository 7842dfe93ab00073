#!/bin/sh
# Usage: system-packages.sh PACKAGE...
# Installs the Debian packages that are missing, if it runs as root. Otherwise it names them and carries on, since CMake
# downloads the libraries that the system lacks.
set -eu

command -v dpkg-query >/dev/null && command -v apt-get >/dev/null || exit 0

missing=
for package in "$@"; do
  dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
  echo "Not running as root, so these Debian packages are not installed:$missing" >&2
  exit 0
fi

echo "Running as root, so installing these Debian packages:$missing" >&2
export DEBIAN_FRONTEND=noninteractive
# One unreachable source fails the update, yet the others may hold all that is needed.
apt-get update -qq || echo "apt-get update failed; trying the package lists as they are" >&2
# shellcheck disable=SC2086
apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing >/dev/null
