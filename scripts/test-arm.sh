#!/usr/bin/env bash
# test-arm.sh [GTEST FILTER]: on x86-64, builds everything for AArch64, and runs the demo and the
# tests in an emulated machine. VM_KERNEL names another kernel than Debian's: see tests/in_vm.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

# Emulation is about 20 times slower, so these are the tests of what differs on Arm.
wanted=(
  'Every/Samples.*__stripped_pie_lazy' 'Every/Samples.*/double_free_*' 'Every/Hangs.*'
  'Every/Arguments.*' 'Builds/EveryWait.*' 'Live.*' 'NoInterruption.*' 'Handlers/*' 'HeapTraces.*'
  'Each/ProgramErrors.*' 'Clashes.*' 'FollowedHeap.*' 'Real/FollowedBuffers.*' 'FollowedRequests.*'
  'Both/Run.ACrash*' 'Both/Run.AnAbort*' 'RunUnchanged.Handlers*' 'RunUnchanged.ARankWithNo*'
  'Both/RecordedMpi.Finds*' 'Every/Python.Frames*' 'Cuda/InDebugger.*' 'Check.APartial*'
)
# These samples do not crash there: no arithmetic traps, tcmalloc's TLS does not fit into a running
# process, and jemalloc takes that pointer without complaint.
no_crash=(
  '*UnderRun/'{divide,quotient,invalid,infinite,overflow} '*/release_tcmalloc__*' '*/free_stack_jemalloc__*'
)
filter=${1:-$(IFS=: && echo "${wanted[*]}-${no_crash[*]}")}

install_packages "${ARM_TEST_PACKAGES[@]}"
scripts/build-arm.sh all
results=$PWD/build/arm/results
rm -rf "$results" && mkdir "$results"
status=0
VM_OUTPUT=$results VM_SECONDS=7200 tests/in_vm.sh --arm tests/arm/in_guest.sh "$results" "$filter" || status=$?
/usr/bin/python3 -B tests/arm/sum_up.py "$results"/*.json
exit "$status"
