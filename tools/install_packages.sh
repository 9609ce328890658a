#!/bin/sh
# Usage: install_packages.sh PACKAGE...
# Installs those Debian packages that are missing. Only root does so; others are told the command.
set -eu

missing=
for package; do
  dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "Missing packages. On Debian or Ubuntu: sudo apt-get install$missing" >&2
  exit 1
fi
apt="apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120"
# An unrelated source may be out of reach. If a needed one is, the next command fails.
$apt update || true
DEBIAN_FRONTEND=noninteractive $apt install --no-install-recommends $missing >/dev/null
