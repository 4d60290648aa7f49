#!/usr/bin/env bash
# Tests on software that Debian 12 lacks: other MPI builds, every CPython, and Horovod. It takes
# them from conda-forge and Debian sid into build/matrix, about 6 GB, and needs the build folder of
# test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

# from_debian_sid FOLDER PACKAGES...: unpacks them there, with all that they need. Nothing is installed.
from_debian_sid() {
  local folder=$PWD/$1 package
  [[ ! -e $folder/.complete ]] || return 0
  mkdir -p "$folder"/apt/{lists,archives}/partial
  touch "$folder/apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
    "http://deb.debian.org/debian sid main" >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State=$folder/apt" -o "Dir::State::Status=$folder/apt/status" -o "Dir::Cache=$folder/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "${@:2}"
  # Only the headers of this one are needed, and it depends on compilers.
  (cd "$folder/apt/archives" && "${apt[@]}" download libopenmpi-dev)
  for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
  touch "$folder/.complete"
}

for version in 3.{8..15}; do
  from_conda_forge "build/matrix/python-$version" "python=$version"
done
for version in 3.{13..14}; do
  from_conda_forge "build/matrix/python-${version}t" "python-freethreading=$version"
done
from_conda_forge build/matrix/horovod horovod=0.28.1 'pytorch=2.1.*=cpu*' 'numpy<2'
from_conda_forge build/matrix/openmpi openmpi=5.0
from_conda_forge build/matrix/mpich mpich=5.0
from_conda_forge build/matrix/mvapich mvapich=4.1
from_conda_forge build/matrix/intel impi_rt=2021.17
from_debian_sid build/matrix/sid openmpi-bin
# Debian's alternatives would make this link.
ln -sf libmpi_abi.so build/matrix/sid/usr/lib/x86_64-linux-gnu/openmpi/lib/libmpi_abi.so.1

MPIWHY_MATRIX=$PWD/build/matrix build/tests/end_to_end_tests --gtest_brief=1 \
  --gtest_filter='*Python*:*horovod*'
/usr/bin/python3 tests/matrix.py "$@"
