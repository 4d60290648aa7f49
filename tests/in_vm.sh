#!/usr/bin/env bash
# in_vm.sh COMMAND...: runs the command as root, in the current folder, under Debian's own kernel in
# QEMU. That kernel has Yama, which this machine's may lack. The guest sees this machine's
# files, keeps what it writes in its own memory, and has no network. The status is the command's.
#
# It needs qemu-system-x86, busybox-static and cpio, and downloads the kernel into build/vm once.
set -euo pipefail
kernel=$(realpath -m "$(dirname "$0")/../build/vm")
# Each after those that it needs.
modules=(virtio_ring virtio virtio_pci_{legacy,modern}_dev virtio_pci netfs fscache 9pnet
  9pnet_virtio 9p overlay)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -e $kernel/vmlinuz ]]; then
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')
  (cd "$work" && apt-get download -qq "$package")
  dpkg-deb --extract "$work"/*.deb "$work/package"
  mkdir -p "$kernel"
  for module in "${modules[@]}"; do
    find "$work/package" -name "$module.ko*" -exec cp {} "$kernel/$module.ko" \;
  done
  cp "$work"/package/boot/vmlinuz-* "$kernel/vmlinuz"
fi

mkdir -p "$work"/boot/{host,memory,root}
cp /bin/busybox "$kernel"/*.ko "$work/boot"
# The root is switched, and not merely changed: the kernel allows no user namespace in a chroot.
cat >"$work/boot/init" <<END
#!/busybox sh
for module in ${modules[*]}; do /busybox insmod /\$module.ko; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,cache=loose,msize=262144,ro host /host
/busybox mount -t tmpfs memory /memory
/busybox mkdir /memory/changes /memory/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/memory/changes,workdir=/memory/work root /root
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
busybox ip link set lo up
hostname localhost
(cd ${PWD@Q} && ${*@Q}) </dev/null >/dev/ttyS0 2>&1
echo \$? >/dev/ttyS1
busybox poweroff -f
END
chmod +x "$work/boot/init"
(cd "$work/boot" && find . | cpio --quiet --create --format newc) >"$work/initrd"

timeout --foreground 1200 qemu-system-x86_64 -cpu max -smp 2 -m 2048 -nodefaults -display none \
  -no-reboot -serial stdio -serial "file:$work/status" -kernel "$kernel/vmlinuz" \
  -initrd "$work/initrd" -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null
status=$(tr -dc 0-9 <"$work/status")
exit "${status:-125}"
