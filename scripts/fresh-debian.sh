#!/usr/bin/env bash
# Runs demo.sh and test.sh on a clone of HEAD, in a new Debian 12 made with debootstrap.
# It needs root. The system is left in build-fresh/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages debootstrap

root=$PWD/build-fresh
rm -rf --one-file-system "$root"
debootstrap bookworm "$root" >/dev/null
git clone --quiet . "$root/root/mpiwhy"
cp /etc/hosts "$root/etc"

# The mounts end with their namespace. After a plain chroot, the tests could make none of their own.
# shellcheck disable=SC2016
unshare --mount sh -ec '
  mount --bind "$0" "$0"
  cd "$0"
  for folder in dev proc sys; do mount --rbind "/$folder" "$folder"; done
  pivot_root . mnt
  exec chroot . env -i HOME=/root PATH=/usr/sbin:/usr/bin sh -ec "
    umount --lazy /mnt
    cd /root/mpiwhy
    scripts/demo.sh
    scripts/test.sh"' "$root"
