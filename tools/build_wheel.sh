#!/bin/sh
# Usage: build_wheel.sh PYTHON ARCH FOLDER [CMAKE_OPTION...]
# Builds a wheel for PYTHON's version and for ARCH, which $CXX must compile for. The build tree is
# FOLDER, and the wheel is left in FOLDER/wheel.
set -eu
python=$1 arch=$2 folder=$3
shift 3

export CMAKE_ARGS="$*"
if [ "$arch" != "$(uname -m)" ]; then
  version=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("py_version_nodot"))')
  export _PYTHON_HOST_PLATFORM="linux-$arch"
  export SETUPTOOLS_EXT_SUFFIX=".cpython-$version-$arch-linux-gnu.so"
  CMAKE_ARGS="$CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$arch"
  CMAKE_ARGS="$CMAKE_ARGS -DPYBIND11_USE_CROSSCOMPILING=ON"
fi

rm -rf "$folder/wheel" "$folder/CMakeCache.txt"
pip --python "$python" wheel --quiet --no-deps --wheel-dir "$folder/wheel" \
  --config-settings build-dir="$folder" .
