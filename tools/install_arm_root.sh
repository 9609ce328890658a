#!/bin/sh
# Usage: install_arm_root.sh FOLDER PACKAGE...
# Unpacks Debian's arm64 packages and their dependencies, for `qemu-aarch64 -L FOLDER`. apt keeps
# its state in the folder too, so this needs no privileges and leaves the system as it is.
set -eu
rm -rf "$1"
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
root=$(realpath "$1")
shift

arm_apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Retries=3 \
    -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt" \
    -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}

# An unrelated source may be out of reach. If a needed one is, the next command fails.
arm_apt update || true
arm_apt install --download-only --no-install-recommends "$@"
for archive in "$root"/apt/archives/*.deb; do
  dpkg-deb --extract "$archive" "$root"
done
rm -r "$root/apt"
