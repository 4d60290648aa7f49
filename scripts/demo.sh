#!/usr/bin/env bash
# Builds the mpiwhy command and one sample, crashes that 4-rank MPI job, and explains the crash.
# build.sh adds the LLDB plugin and the other samples.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
source scripts/configure.sh

install_packages "${DEMO_PACKAGES[@]}"
configure SAMPLES
cmake --build --preset release --target mpiwhy sample-mpi_job.openmpi sample-standin
echo
echo "Running samples/allocator/mpi_job.c on 4 ranks, with a library preloaded that exports malloc."
scripts/crash-sample-job.sh build/demo/core
echo
echo '$ build/bin/mpiwhy build/demo/core'
status=0
build/bin/mpiwhy build/demo/core || status=$?
# Status 1 means that a cause was found, which is what the demo is for.
((status == 1))
