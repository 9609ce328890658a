#!/bin/sh
# Usage: test_install.sh PYTHON PIP_ARGUMENT...
# Gathers wheels for the arguments, installs them offline into a new environment, and runs the
# tests of an installed package from outside the checkout, with any more that $TESTS names.
set -eu
python=$1
shift
checkout=$(realpath "$(dirname "$0")/..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

"$python" -m venv venv
venv/bin/pip wheel --quiet --wheel-dir wheels "$@" pytest
venv/bin/pip install --quiet --no-index --find-links wheels luci_interp pytest
venv/bin/python -c 'import sys, numpy; print("Python", sys.version, "NumPy", numpy.__version__)'
venv/bin/luci-interp --help >/dev/null
for test in tests/test_installed.py ${TESTS:-}; do echo "$checkout/$test"; done >tests
LUCI_INTERP_INSTALLED=1 venv/bin/pytest -q -p no:cacheprovider -o pythonpath="$checkout" @tests
