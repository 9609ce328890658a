#!/bin/sh
# Usage: install_gtest.sh PREFIX
# Makes GoogleTest available: the system's, else through apt, else from conda-forge into PREFIX.
set -eu
prefix=$1

[ -d "$prefix/include/gtest" ] && exit
echo '#include <gtest/gtest.h>' | "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1 && exit
"$(dirname "$0")/install_packages.sh" libgtest-dev && exit
for conda in micromamba mamba conda; do
  command -v $conda >/dev/null &&
    exec $conda create --yes --quiet --prefix "$PWD/$prefix" --channel conda-forge gtest
done
echo "GoogleTest is missing: install libgtest-dev (Debian, Ubuntu) or gtest-devel (Fedora)." >&2
exit 1
