#!/bin/sh
# Usage: install_oracle.sh VENV
# Gives the reference kernels an environment of their own: they need Python <= 3.11 and NumPy < 2.
set -u
venv=$1

for python in python3.11 python3.10 python3.9 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[10].*/bin/python; do
  "$python" -m venv --clear "$venv" 2>/dev/null || continue
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    'tflite-runtime==2.14.0' 'numpy<2' && exec touch "$venv/installed"
  rm -r "$venv"
done
echo "No Python 3.9 to 3.11 could install tflite-runtime 2.14.0, the oracle of some tests." >&2
[ "${LUCI_INTERP_STRICT:-0}" != 1 ]
