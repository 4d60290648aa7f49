#!/usr/bin/env bash
# Times large readings beside eu-stack, GDB and LLDB: 32 live ranks, their cores, a core with 1,000
# threads, and a core of Python with PyTorch. It needs kernel cores in the working folder.
set -euo pipefail
cd "$(dirname "$0")/.."
source bench/common.sh
prepare python3-torch

folder=$PWD/build/bench/speed
rm -rf "$folder"
source bench/job.sh
ulimit -c unlimited
program=$folder/sleepers
mpicc.openmpi -O2 -g bench/sleepers.c -o "$program" -pthread

# start_sleepers NAME RANKS THREADS: each rank runs in a folder of its own, under NAME.
start_sleepers() {
  # shellcheck disable=SC2016
  start_job openmpi "$2" sh -c 'mkdir -p "$0/$PMIX_RANK" && cd "$0/$PMIX_RANK" && exec "$@"' \
    "$folder/$1" "$program" "$3"
}

# The launcher is stopped meanwhile, or it would kill the other ranks at the first death.
dump_cores() {
  kill -STOP "$launcher"
  xargs --arg-file "$folder/pids" kill -XCPU
  while [[ $(ps -o state= -p "$(paste -sd, "$folder/pids")") == *[RSD]* ]]; do sleep 0.1; done
  kill -CONT "$launcher"
  wait "$launcher" || true
  launcher=""
  find "$folder/$1" -name 'core*' >"$folder/cores"
}

# expect_threads COUNT ARGUMENTS...: a fast answer counts only if it is whole.
expect_threads() {
  local found
  found=$(build/bin/mpiwhy --json "${@:2}" | grep -c '"function": "wait_for_work"')
  ((found >= $1)) || { echo "mpiwhy found $found of $1 threads." >&2 && return 1; }
}

# on_cores VIEW TARGET PROGRAM: the peers read the cores that are listed, two at a time.
on_cores() {
  local each="xargs --arg-file $folder/cores --max-procs 2 --max-args 1"
  compare \
    "mpiwhy $1" "build/bin/mpiwhy $1 $2" \
    "eu-stack" "$each eu-stack --executable $3 --core" \
    "gdb" "$each gdb -nx -batch -ex 'thread apply all bt' $3" \
    "lldb" "$each lldb-19 --no-lldbinit --batch -o 'bt all' $3 --core"
}

start_sleepers job 32 5
expect_threads 160 -p "$launcher" --samples 1
each="xargs --arg-file $folder/pids --max-procs 2 --max-args 1"
printf '\n32 live ranks of 8 threads, asleep:\n\n'
compare \
  "mpiwhy ranks --samples 1" "build/bin/mpiwhy ranks --samples 1 -p $launcher" \
  "eu-stack" "$each eu-stack -p" \
  "gdb" "$each gdb -nx -batch -ex 'thread apply all bt' -p" \
  "lldb" "$each lldb-19 --no-lldbinit --batch -o 'bt all' -o detach -p"

dump_cores job
expect_threads 160 "$folder/job"
printf '\nTheir 32 cores:\n\n'
on_cores ranks "$folder/job" "$program"

start_sleepers threads 1 997
dump_cores threads
expect_threads 997 "$folder/threads"
printf '\nA core with 1,000 threads:\n\n'
on_cores ranks "$folder/threads" "$program"

mkdir "$folder/python"
{ env --chdir "$folder/python" /usr/bin/python3 -c \
  'import ctypes, torch; torch.ones(64, 64) @ torch.ones(64, 64); ctypes.string_at(8)'; } &>/dev/null || true
find "$folder/python" -name 'core*' >"$folder/cores"
expect_finding null-dereference "$folder/python"
printf '\nA core of Python with PyTorch:\n\n'
on_cores why "$folder/python" /usr/bin/python3
