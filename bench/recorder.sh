#!/usr/bin/env bash
# Times calls with and without the recorder. The driver is the test double, whose own calls cost next
# to nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
source bench/common.sh
prepare

folder=build/bench/recorder
doubles=$PWD/build/samples/cuda/doubles
mkdir -p "$folder"
cc -O2 -Isamples/cuda/doubles bench/cuda_calls.c -L"$doubles" -lcuda -Wl,-rpath,"$doubles" \
  -o "$folder/cuda_calls"

# rows LIBRARY PROGRAM: the runs alternate, so that a busy moment hits both sides.
rows() {
  for _ in {1..7}; do
    "$2" | sed 's/^/without|/'
    LD_PRELOAD=$PWD/build/lib/libmpiwhy-recorder.so "$2" | sed 's/^/with|/'
  done | awk -F '|' -v library="$1" '
    !($2 in seen) { seen[$2]; names[++count] = $2 }
    !(($1, $2) in least) || $3 < least[$1, $2] { least[$1, $2] = $3 }
    END {
      for (i = 1; i <= count; ++i) {
        a = least["without", names[i]]; b = least["with", names[i]]
        printf "| %s | %s | %.1f ns | %.1f ns | %.1f ns |\n", library, names[i], a, b, b - a
      }
    }'
}

echo "| Library | Each call of | Without | With the recorder | Added |"
echo "|---|---|---:|---:|---:|"
rows "CUDA double" "$folder/cuda_calls"
for mpi in openmpi mpich; do
  "mpicc.$mpi" -O2 bench/mpi_calls.c -o "$folder/mpi_calls.$mpi"
  rows "$mpi" "$folder/mpi_calls.$mpi"
done
