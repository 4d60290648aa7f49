#!/usr/bin/env bash
# in_vm.sh [--arm] COMMAND...: runs the command as root, in the current folder, under Debian's own
# kernel in QEMU. That kernel has Yama, which this machine's may lack. The guest keeps what it
# writes in its own memory, and has no network. The status is the command's.
#
# It sees this machine's files. That needs qemu-system-x86, busybox-static and cpio, and downloads
# the kernel into build/vm once. With --arm it sees the project, on the root of scripts/arm-root.sh.
#
#   VM_OUTPUT   a folder that the guest may write to, under the same path
#   VM_KERNEL   another kernel, with 9P over virtio and overlayfs built in
#   VM_SECONDS  the time that it has; 1200 unless set
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
# Each after those that it needs.
modules=(virtio_ring virtio virtio_pci_{legacy,modern}_dev virtio_pci netfs fscache 9pnet
  9pnet_virtio 9p overlay)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
output=$(realpath "${VM_OUTPUT:-$work}")

if [[ $1 == --arm ]]; then
  shift
  root=$project/build/arm64 kernel_files=$project/build/arm64 console=ttyAMA0
  # QEMU's own way to sign pointers is much faster than Arm's, and so are short SVE vectors.
  machine=(qemu-system-aarch64 -M virt -cpu 'max,pauth-impdef=on,sve128=on' -m 4096)
else
  root=/ kernel_files=$project/build/vm console=ttyS0
  machine=(qemu-system-x86_64 -cpu max -m 2048)
  if [[ ! -e $kernel_files/boot ]]; then
    package=$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')
    (cd "$work" && apt-get download -qq "$package")
    dpkg-deb --extract "$work"/*.deb "$kernel_files"
  fi
fi

mkdir -p "$work"/boot/{host,memory,root,status}
cp "$root/bin/busybox" "$work/boot"
[[ -z ${VM_KERNEL:-} ]] || modules=()
for module in "${modules[@]}"; do
  find "$kernel_files/lib/modules" -name "$module.ko*" -exec cp {} "$work/boot/$module.ko" \;
done
# The root is switched, and not merely changed: the kernel allows no user namespace in a chroot.
cat >"$work/boot/init" <<END
#!/busybox sh
for module in ${modules[*]}; do [ ! -e /\$module.ko ] || /busybox insmod /\$module.ko; done
share() {
  /busybox mkdir -p "\$2"
  /busybox mount -t 9p -o "trans=virtio,version=9p2000.L,msize=262144,\$3" "\$1" "\$2"
}
cover() {
  share "\$1" "/host/\$1" cache=loose,ro
  /busybox mkdir -p "/memory/\$1/changes" "/memory/\$1/work" "\$2"
  /busybox mount -t overlay -o "lowerdir=/host/\$1,upperdir=/memory/\$1/changes,workdir=/memory/\$1/work" root "\$2"
}
/busybox mount -t tmpfs memory /memory
cover root /root
cover project /root${project@Q}
share output /root${output@Q} cache=mmap
share status /root/.status cache=none
/busybox cp /guest /root/.guest
exec /busybox switch_root /root /bin/bash /.guest
END
cat >"$work/boot/guest" <<END
export PATH=/usr/sbin:/usr/bin HOME=/root
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
chmod 1777 /tmp
busybox ip link set lo up
busybox hostname localhost
busybox date -s @$(date +%s) >/dev/null
(cd ${PWD@Q} && ${*@Q}) </dev/null >/dev/$console 2>&1
echo \$? >/.status/status
sync
busybox poweroff -f
END
chmod +x "$work/boot/init"
(cd "$work/boot" && find . | cpio --quiet --create --format newc) >"$work/initrd"

share() { echo "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:-}"; }
kernels=("$kernel_files"/boot/vmlinuz-*)
timeout --foreground "${VM_SECONDS:-1200}" "${machine[@]}" -smp 2 -nodefaults -display none \
  -no-reboot -serial stdio -kernel "${VM_KERNEL:-${kernels[0]}}" -initrd "$work/initrd" \
  -append "console=$console loglevel=0 panic=-1 mitigations=off" \
  -virtfs "$(share root "$root" ,readonly=on)" -virtfs "$(share project "$project" ,readonly=on)" \
  -virtfs "$(share output "$output")" -virtfs "$(share status "$work/boot/status")" </dev/null
status=$(cat "$work/boot/status/status" 2>/dev/null || echo 125)
exit "$status"
