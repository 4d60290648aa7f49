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
moved/bin/mpiwhy run -- mpirun.openmpi --oversubscribe -n 4 \
  env LD_PRELOAD=./libstandin.so ./mpi_job.openmpi >report 2>&1 || true
cat report
grep -q 'Cause (proved): memory from libc.so.6 was freed by libstandin.so' report
END

cat >"$home/module.sh" <<'END'
cd
source /etc/profile
module use "$HOME/moved/share/modulefiles" && module load mpiwhy && mpiwhy --version
END

# The mounts end with their namespace.
# shellcheck disable=SC2016
unshare --mount sh -ec '
  install() {
    chroot "$0" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --purge \
      --no-install-recommends "$@" >/dev/null
  }
  as_user() {
    chroot --userspec=scientist:scientist "$0" env -i HOME=/home/scientist \
      PATH=/usr/local/bin:/usr/bin bash "/home/scientist/$1"
  }
  for folder in dev proc sys; do mount --rbind "/$folder" "$0/$folder"; done
  install ca-certificates openmpi-bin
  cat /etc/ssl/certs/ca-certificates.crt >>"$0/etc/ssl/certs/ca-certificates.crt"
  as_user check.sh
  for modules in environment-modules lmod; do # Each of these packages replaces the other.
    install $modules
    as_user module.sh
  done' "$root"
