#!/usr/bin/env bash
# scale.sh [SHAPE...]: times mpiwhy on synthetic jobs of 10,000 and of 100,000 ranks, from the bytes
# that collectors send to the printed text. It needs the build folder of scripts/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages time
cmake --build build --target mpiwhy mpiwhy-scale >/dev/null
shapes=("$@")
((${#shapes[@]} > 0)) || mapfile -t shapes < <(build/tests/mpiwhy-scale)
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# measure ARGUMENTS...: the median of five runs, as a cell. Each run must give a finding.
measure() {
  local status
  for _ in {1..5}; do
    status=0
    /usr/bin/time --quiet -o "$folder/time" -f '%e %M' build/bin/mpiwhy "$@" >"$folder/text" || status=$?
    if ((status > 1)) || ! grep -qE '^(Cause|Hazard) ' "$folder/text"; then
      echo "mpiwhy gave no finding, and ended with status $status." >&2
      exit 1
    fi
    cat "$folder/time"
  done | sort -n | awk 'NR == 3 { printf " %.1f s, %.0f MB |", $1, $2 * 1024 / 1e6 }'
}

echo "| Shape | 10,000 ranks | 100,000 | 100,000 from a snapshot | Lines of text |"
echo "|---|---:|---:|---:|---:|"
for shape in "${shapes[@]}"; do
  printf '| %s |' "$shape"
  for ranks in 10000 100000; do
    build/tests/mpiwhy-scale "$shape" "$ranks" wire >"$folder/wire"
    measure --launcher "sh -c 'cat $folder/wire'"
  done
  build/tests/mpiwhy-scale "$shape" 100000 snapshot >"$folder/snapshot"
  measure "$folder/snapshot"
  echo " $(wc -l <"$folder/text") |"
done
