#!/usr/bin/env bash
# Times calls with and without the recorder. The driver is the test double, whose own calls cost next
# to nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${BENCH_PACKAGES[@]}"
scripts/build.sh >/dev/null

folder=build/bench/recorder
doubles=$PWD/build/samples/cuda/doubles
mkdir -p "$folder"
cc -O2 -Isamples/cuda/doubles bench/cuda_calls.c -L"$doubles" -lcuda -Wl,-rpath,"$doubles" \
  -o "$folder/cuda_calls"

# rows LIBRARY PROGRAM
rows() {
  "$2" >"$folder/without"
  LD_PRELOAD=$PWD/build/lib/libmpiwhy-recorder.so "$2" >"$folder/with"
  paste -d '|' "$folder/without" "$folder/with" |
    awk -F '|' -v library="$1" '{ printf "| %s | %s | %.1f ns | %.1f ns | %.1f ns |\n", library, $1, $2, $4, $4 - $2 }'
}

echo "| Library | Each call of | Without | With the recorder | Added |"
echo "|---|---|---:|---:|---:|"
rows "CUDA double" "$folder/cuda_calls"
for mpi in openmpi mpich; do
  "mpicc.$mpi" -O2 bench/mpi_calls.c -o "$folder/mpi_calls.$mpi"
  rows "$mpi" "$folder/mpi_calls.$mpi"
done
