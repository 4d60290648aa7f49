#!/usr/bin/env bash
# Times mpiwhy on one rank's core, beside the debuggers and eu-stack printing its stack.
set -euo pipefail
cd "$(dirname "$0")/.."
source bench/common.sh
prepare

core=build/bench/crash/core
program=build/samples/mpi_job.openmpi
scripts/crash-sample-job.sh "$core"
expect_finding allocator-mismatch "$core"

compare \
  "mpiwhy" "build/bin/mpiwhy $core" \
  "gdb -batch -ex bt" "gdb -nx -batch -ex bt $program $core" \
  "gdb, without debug files" \
  "gdb -nx -batch -iex 'set debug-file-directory /none' -ex bt $program $core" \
  "lldb --batch -o bt" "lldb-19 --no-lldbinit --batch -o bt --core $core $program" \
  "eu-stack" "eu-stack --core $core --executable $program"
