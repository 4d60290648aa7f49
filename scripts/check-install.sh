#!/usr/bin/env bash
# Has an ordinary user run install.sh on a clone of HEAD, in a new Debian 13 without a compiler, and
# then explain the demo's job with the result. It needs root, micromamba and the samples of demo.sh.
# The system is left in build-other/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages debootstrap

root=$PWD/build-other
home=$root/home/scientist
rm -rf --one-file-system "$root"
debootstrap --variant=minbase trixie "$root" >/dev/null
cp /etc/hosts "$root/etc"
cp "$(command -v micromamba)" "$root/usr/local/bin"
chroot "$root" useradd --create-home scientist
git clone --quiet . "$home/mpiwhy"
cp build/samples/{mpi_job.openmpi,libstandin.so} "$home"
chroot "$root" chown -R scientist /home/scientist

cat >"$home/check.sh" <<'END'
set -ex
cd
test -z "$(command -v cc gcc clang)"
mpiwhy/scripts/install.sh "$HOME/first"
mv first moved
rm -rf mpiwhy .mamba micromamba .local
for modules in /usr/share/modules/init/bash /usr/share/lmod/lmod/init/bash; do
  (set +ex; source $modules; module use moved/share/modulefiles; module load mpiwhy; mpiwhy --version)
done
moved/bin/mpiwhy run -- mpirun.openmpi --oversubscribe -n 4 \
  env LD_PRELOAD=./libstandin.so ./mpi_job.openmpi >report 2>&1 || true
cat report
grep -q 'Cause (proved): memory from libc.so.6 was freed by libstandin.so' report
END

# The mounts end with their namespace.
# shellcheck disable=SC2016
unshare --mount sh -ec '
  for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
  chroot "$0" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    ca-certificates environment-modules lmod openmpi-bin >/dev/null
  cat /etc/ssl/certs/ca-certificates.crt >>"$0/etc/ssl/certs/ca-certificates.crt"
  chroot --userspec=scientist:scientist "$0" env -i HOME=/home/scientist \
    PATH=/usr/local/bin:/usr/bin bash /home/scientist/check.sh' "$root"
