#!/usr/bin/env bash
# with_gpu_files.sh COMMAND...: runs it where /dev and /proc/driver look as on the node of the test
# doubles, with plain files for the devices. Nothing outside its own mount namespace changes.
set -euo pipefail
if [[ ${1-} != --inside ]]; then
  as_root=()
  ((EUID == 0)) || as_root=(--map-root-user)
  exec unshare --mount "${as_root[@]}" "$0" --inside "$@"
fi
shift

new=$(mktemp -d)
mount -t tmpfs none "$new"
for name in null zero full random urandom tty; do
  touch "$new/$name"
  mount --bind "/dev/$name" "$new/$name"
done
for name in shm pts; do
  mkdir "$new/$name"
  mount --rbind "/dev/$name" "$new/$name"
done
cp --no-dereference /dev/{fd,stdin,stdout,stderr} "$new"
ln -s pts/ptmx "$new/ptmx"
truncate --size 4M "$new"/nvidia{0,1,2,3,ctl,-uvm}
mount --move "$new" /dev
rmdir "$new"

mount -t tmpfs none /proc/driver
for gpu in 0 1 2 3; do
  address=0000:$((gpu + 1))a:00.0
  mkdir -p "/proc/driver/nvidia/gpus/$address"
  printf '%s: \t %s\n' Model "Test Double" "GPU UUID" "GPU-a${gpu}112233-4455-6677-8899-aabbccddeeff" \
    "Bus Location" "$address" "Device Minor" $(((gpu + 1) % 4)) \
    >"/proc/driver/nvidia/gpus/$address/information"
done
exec "$@"
