#!/usr/bin/env bash
# Times calls with and without the recorder. The driver is the test double, whose own calls cost next
# to nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/build.sh >/dev/null

folder=build/bench/recorder
doubles=$PWD/build/samples/cuda/doubles
mkdir -p "$folder"
cc -O2 -Isamples/cuda/doubles bench/cuda_calls.c -L"$doubles" -lcuda -Wl,-rpath,"$doubles" \
  -o "$folder/cuda_calls"

# rows COMMAND...: it prints "NAME|NANOSECONDS" for each kind of call.
rows() {
  "$@" >"$folder/without"
  LD_PRELOAD=$PWD/build/lib/libmpiwhy-recorder.so "$@" >"$folder/with"
  paste -d '|' "$folder/without" "$folder/with" |
    awk -F '|' '{ printf "| %s | %.1f ns | %.1f ns | %.1f ns |\n", $1, $2, $4, $4 - $2 }'
}

echo "| Each call of | Without | With the recorder | Added |"
echo "|---|---:|---:|---:|"
rows "$folder/cuda_calls"
