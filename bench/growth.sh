#!/usr/bin/env bash
# growth.sh [SHAPE...]: times mpiwhy on inputs of a large but usual size, and of ten times that.
# It needs kernel cores in the working folder, and 5 GB there.
set -euo pipefail
cd "$(dirname "$0")/.."
source bench/common.sh
prepare

folder=$PWD/build/bench/growth
input=$folder/input
mkdir -p "$folder"
trap 'rm -r "$folder"' EXIT
ulimit -c unlimited
mpicc.openmpi -g bench/grown.c -o "$folder/grown" -pthread

crash() { { env --chdir "$input" "$@" </dev/null; } &>/dev/null || true; }
grow() { crash mpirun.openmpi --allow-run-as-root -n 1 "$folder/grown" "$@"; }

# make_input SHAPE COUNT: fills the folder `input`, and sets `target` to what mpiwhy is given.
make_input() {
  rm -rf "$input" && mkdir "$input"
  target=$input
  case $1 in
    libraries)
      for ((i = 0; i < $2; ++i)); do cp build/samples/libplugin.so "$input/$i.so"; done
      grow "$@"
      ;;
    python)
      crash /usr/bin/python3 -c "import ctypes, sys
sys.setrecursionlimit($2 + 100)
def down(n): return down(n - 1) if n else ctypes.string_at(8)
down($2)"
      ;;
    cores | snapshot)
      for ((i = 0; i < $2; ++i)); do
        crash sh -c "mkdir $i && cd $i && exec $PWD/build/samples/double_free"
      done
      [[ $1 == snapshot ]] || return 0
      target=$input/saved
      build/bin/mpiwhy --save "$target" "$input" >/dev/null || true
      ;;
    log)
      target=$input/log
      awk -v size="$2" 'BEGIN { for (i = 0; i < size * 25000; ++i) printf "step %10d: residual %.12f\n", i, rand() }' \
        >"$target"
      (ulimit -c 0 && mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 \
        build/samples/fails.openmpi twice) &>>"$target" </dev/null || true
      ;;
    *) grow "$@" ;;
  esac
}

# measure SHAPE COUNT FINDING: prints milliseconds and megabytes.
measure() {
  make_input "$1" "$2"
  expect_finding "$3" "$target" || exit
  compare "" "build/bin/mpiwhy $target" | awk 'NR == 3 { print $3, $8 }'
}

echo "| Input | Usual size | Time | At 10 times | Ratio | Memory | At 10 times |"
echo "|---|---:|---:|---:|---:|---:|---:|"
while read -r shape count finding title; do
  [[ $# == 0 || " $* " == *" $shape "* ]] || continue
  usual=$(measure "$shape" "$count" "$finding")
  large=$(measure "$shape" $((count * 10)) "$finding")
  echo "$usual $large" | awk -v title="$title" -v count="$count" '{
    printf "| %s | %d | %.0f ms | %.0f ms | %.1f | %d MB | %d MB |\n", title, count, $1, $3, $3 / $1, $2, $4
  }'
done <<'SHAPES'
threads 1000 null-dereference Threads
locks 1000 thread-deadlock Threads in one cycle of locks
frames 100000 null-dereference Frames that do not fold
python 5000 null-dereference Python frames
blocks 500000 double-free Heap blocks before the bad one
libraries 300 null-dereference Loaded libraries
requests 10000 mpi-deadlock Requests in one `MPI_Waitall`
megabytes 200 null-dereference Megabytes in a core
cores 100 double-free Cores
snapshot 100 double-free Processes in a snapshot
log 100 double-free Megabytes in a log
SHAPES
