#!/usr/bin/env bash
# in_guest.sh RESULTS FILTER: what scripts/test-arm.sh runs in the emulated machine.
set -uo pipefail
results=$1
export MPIWHY_BUILD=build/arm
# Beside spinning ranks, the emulated LLDB takes up to 50 s only to attach.
export MPIWHY_TEST_SECONDS=240
status=0

scripts/crash-sample-job.sh /tmp/demo/core && build/arm/bin/mpiwhy /tmp/demo/core >"$results/demo.txt"
grep 'Cause (proved)' "$results/demo.txt" && grep -q allocator-mismatch "$results/demo.txt" || status=1
build/arm/tests/unit_tests --gtest_filter='Aarch64*:Architecture*:Replica*:ThreadStop*' \
  --gtest_output="json:$results/unit.json" &>"$results/unit.log" || status=1

shards=()
for index in 0 1; do
  GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=$index build/arm/tests/end_to_end_tests --gtest_filter="$2" \
    --gtest_output="json:$results/$index.json" 2>&1 | cat >"$results/$index.log" &
  shards+=($!)
done
for shard in "${shards[@]}"; do wait "$shard" || status=1; done
exit "$status"
