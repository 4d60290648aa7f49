#!/usr/bin/env bash
# Unpacks Debian's arm64 packages into build/arm64, unless they are there. That folder is the
# sysroot for building for Arm and for reading its cores, and the emulated machine's root.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
root=build/arm64
[[ ! -e $root/.ready ]] || exit 0

rm -rf "$root"
mkdir -p "$root"/{usr/{bin,sbin,lib},proc,sys,dev,tmp,root,etc}
ln -s usr/{bin,sbin,lib} "$root"
DEBIAN_ARCHITECTURE=arm64 from_debian "$root" bookworm --with-needs "${ARM_ROOT_PACKAGES[@]}"

# What the packages' own scripts would have done.
echo 'root:x:0:0::/root:/bin/bash' >"$root/etc/passwd"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
for alternative in awk=mawk cc=gcc c++=g++; do ln -s "${alternative#*=}" "$root/usr/bin/${alternative%=*}"; done
ln -s openmpi/lib/libmpi.so "$root/usr/lib/aarch64-linux-gnu"
# The cross compiler follows links on this machine, so none may start at the root.
find "$root" -type l -lname '/*' -printf '%p\0%l\0' | while read -rd '' link && read -rd '' target; do
  ln --symbolic --force --no-dereference --relative "$root$target" "$link"
done
touch "$root/.ready"
