#!/usr/bin/env bash
# scale.sh [SHAPE...]: merges and diagnoses synthetic jobs of 10,000 and of 100,000 ranks.
# RUNS sets the number of runs of each. It needs the build folder of scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
cmake --build build --target mpiwhy-scale >/dev/null
program=build/tests/mpiwhy-scale
shapes=("$@")
((${#shapes[@]} > 0)) || mapfile -t shapes < <($program)

median() { sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'; }

echo "| Synthetic shape | Finding | 10,000 ranks | 100,000 | Ratio | Snapshots | Peak | Lines |"
echo "|---|---|---:|---:|---:|---:|---:|---:|"
for shape in "${shapes[@]}"; do
  # The sizes take turns, so that both see the same load on the machine.
  small=()
  large=()
  for ((run = 0; run < ${RUNS:-9}; run++)); do
    result=$($program "$shape" 10000)
    small+=("${result%% *}")
    result=$($program "$shape" 100000)
    large+=("${result%% *}")
  done
  read -r _ snapshots peak why ranks finding <<<"$result"
  awk -v small="$(printf '%s\n' "${small[@]}" | median)" \
    -v large="$(printf '%s\n' "${large[@]}" | median)" \
    -v start="| $shape | \`$finding\` |" -v end="$snapshots MB | $peak MB | $why, $ranks |" \
    'BEGIN { printf "%s %.0f ms | %.0f ms | %.1f | %s\n", start, small, large, large / small, end }'
done
