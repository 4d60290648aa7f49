#!/usr/bin/env bash
# Builds mpiwhy, crashes a real 4-rank MPI job, and explains the crash.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/build.sh
echo
echo "Running samples/mismatch/mpi_job.c on 4 ranks, with a library preloaded that exports malloc."
scripts/crash-sample-job.sh build/demo/core
echo
echo '$ build/bin/mpiwhy build/demo/core'
status=0
build/bin/mpiwhy build/demo/core || status=$?
# Status 1 means that a cause was found, which is what the demo is for.
((status == 1))
