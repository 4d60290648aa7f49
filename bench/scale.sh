#!/usr/bin/env bash
# scale.sh [SHAPE...]: merges and diagnoses synthetic jobs of 10,000 and of 100,000 ranks.
# ROUNDS sets how often. It needs the build folder of scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
cmake --build build --target mpiwhy-scale >/dev/null
program=build/tests/mpiwhy-scale
shapes=("$@")
((${#shapes[@]} > 0)) || mapfile -t shapes < <($program)

echo "| Synthetic shape | Finding | 10,000 ranks | 100,000 | Ratio | Snapshots | Peak | Lines |"
echo "|---|---|---:|---:|---:|---:|---:|---:|"
for shape in "${shapes[@]}"; do
  # The sizes take turns, and get as many ranks each, so that both see the same load on the machine.
  times=""
  for ((round = 0; round < ${ROUNDS:-10}; round++)); do
    for ranks in 10000{,,,,,,,,,} 100000; do
      result=$($program "$shape" "$ranks")
      times+="$ranks ${result%% *}"$'\n'
    done
  done
  read -r _ snapshots peak why ranks finding <<<"$result"
  awk -v start="| $shape | \`$finding\` |" -v end="$snapshots MB | $peak MB | $why, $ranks |" '
    { total[$1] += $2; runs[$1]++ }
    END {
      small = total[10000] / runs[10000]
      large = total[100000] / runs[100000]
      printf "%s %.0f ms | %.0f ms | %.1f | %s\n", start, small, large, large / small, end
    }' <<<"$times"
done
