#!/usr/bin/env bash
# Tests on software that Debian lacks: other MPI builds, every CPython, and Horovod. It takes them from
# conda-forge into build/matrix, about 5 GB, and needs the build folder of test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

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

MPIWHY_MATRIX=$PWD/build/matrix build/tests/end_to_end_tests --gtest_brief=1 \
  --gtest_filter='*Python*:*horovod*'
/usr/bin/python3 tests/matrix.py "$@"
