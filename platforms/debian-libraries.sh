#!/bin/sh
# Usage: debian-libraries.sh FOLDER
# On Debian 12, whose packages are the versions that cmake/dependencies.cmake pins, fills FOLDER with their headers and
# with the archives of the two libraries that are compiled. Elsewhere it stays empty, and CMake downloads them all.
set -eu

mkdir -p "$1/include" "$1/apt/partial"
cd "$1"
grep -qsx VERSION_CODENAME=bookworm /etc/os-release || exit 0

for entry in CLI fmt nlohmann protozero xxhash.h; do
  [ ! -e "/usr/include/$entry" ] || ln -sfn "/usr/include/$entry" include/
done

# The system's own mirror, with lists that are kept here.
# shellcheck disable=SC2016
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Release: bookworm' 'Component: main' \
  'Origin: Debian' | sort -u >sources.list
[ -s sources.list ] || exit 0
apt="apt-get -qq -o Dir::Etc::sourcelist=$PWD/sources.list -o Dir::Etc::sourceparts=- -o Dir::State::lists=$PWD/apt"
$apt -o "Dir::Cache=$PWD/apt" update
$apt -o "Dir::Cache=$PWD/apt" source --download-only highway googletest
for name in highway googletest; do mv "$name"_*.orig.tar.gz "$name.tar.gz"; done
