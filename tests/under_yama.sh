#!/usr/bin/env bash
# tests/in_vm.sh tests/under_yama.sh: what an ordinary user can do at each of Yama's scopes.
# It changes the kernel's settings for good, so it is only for that guest.
set -euo pipefail
[[ -e /.guest ]] || { echo "Run it with tests/in_vm.sh." >&2 && exit 2; }
build=$(realpath "$(dirname "$0")/../build")
scope=/proc/sys/kernel/yama/ptrace_scope

# Unpacking the system's debug files would take most of the time.
[[ ! -d /usr/lib/debug ]] || mount -t tmpfs none /usr/lib/debug
useradd --create-home someone
useradd --create-home another
cd ~someone
# With its module for CMA, UCX would open each rank to every process of the user.
export PATH=$build/bin:$PATH HOME=$PWD UCX_TLS=self,tcp UCX_NET_DEVICES=lo UCX_MODULES=^cma
user=(setpriv --reuid someone --regid someone --clear-groups)
stranger=(setpriv --reuid another --regid another --clear-groups)
failures=0

# expect WHAT FILE PATTERN...: each is in the file, or after a ! is not.
expect() {
  local pattern text
  text=$(tr -s ' \n' ' ' <"$2")
  for pattern in "${@:3}"; do
    if [[ $pattern == !* ]]; then [[ ! $text =~ ${pattern#!} ]]; else [[ $text =~ $pattern ]]; fi && continue
    printf 'FAILED: %s: %s\n%s\n' "$1" "$pattern" "$(<"$2")"
    failures=$((failures + 1))
    return
  done
  echo "ok: $1"
}

# try COMMAND...: its output goes to the file "said".
# An emulated processor on a loaded host may miss mpiwhy's deadline for one rank.
try() {
  for _ in 1 2 3; do
    timeout --kill-after 5 100 "$@" >said 2>&1 </dev/null || true
    grep -q 'could not be read in [0-9]* seconds' said || break
  done
}

# Rank 0 comes to spin in MPI_Barrier, and rank 1 to sleep until finish_job.
start_job() {
  rm -f go1 go2
  "${user[@]}" "$@" "$build/samples/habits.mpich" stalls >job 2>&1 </dev/null &
  job=$!
  for _ in {1..30}; do
    try mpiwhy -p "$job"
    ! grep -q MPI_Barrier said || return 0
    sleep 1
  done
}

finish_job() {
  touch go1 go2
  wait "$job"
}

crash() { try "${user[@]}" mpiwhy run --no-save -- mpirun.mpich -n 2 "$@" null; }

echo 1 >$scope
start_job mpiwhy run -- mpirun.mpich -n 2
rank=$(pgrep --newest habits)
try "${user[@]}" mpiwhy ranks -p "$job"
expect "1: -p reads a job of run" said MPI_Barrier wait_for '!ptrace_scope' '!gdb -p'
try "${user[@]}" mpiwhy print file -p "$rank"
expect "1: so does print" said '"go1"'
try "${user[@]}" sh -c "exec 3<>/proc/$rank/mem"
expect "1: no other program may open the rank" said 'Permission denied'
try "${stranger[@]}" mpiwhy -p "$rank"
expect "1: nor may another user" said 'another user' '!wait_for'
try "${user[@]}" unshare --map-current-user mpiwhy -p "$rank"
expect "1: nor may a container" said 'may not be' '!wait_for'
finish_job
expect "1: the job is not disturbed" job '^ ?$'

start_job mpirun.mpich -n 2
try "${user[@]}" mpiwhy -p "$job"
expect "1: another job gets advice" said "ptrace_scope is 1: start the job under 'mpiwhy run'"
finish_job

crash env "$build/samples/endings.mpich"
expect "1: run reports a crash" said 'Rank 1 of 2' null-dereference MPI_Barrier '!ptrace_scope'

mkdir -p image/{usr,etc/alternatives,opt,tmp,var/tmp,proc,sys,dev}
touch image/etc/{passwd,group,hosts,resolv.conf,localtime,ld.so.cache}
ln -s usr/{bin,lib,lib64} image
cp "$build/samples/bad_pointer" image/opt
try "${user[@]}" mpiwhy run --no-save -- "$build/apptainer/bin/apptainer" exec --containall \
  --bind /usr,/etc/alternatives,/etc/ld.so.cache image /opt/bad_pointer null-read
expect "1: also in a container's pid namespace" said null-dereference

echo 2 >$scope
crash "$build/samples/endings.mpich"
expect "2: run names the rank and the obstacle" said 'Rank 1 .*SIGSEGV' 'ptrace_scope is 2' "!mpiwhy gdb"
start_job mpiwhy run -- mpirun.mpich -n 2
expect "2: root may read, as advised" said MPI_Barrier
try "${user[@]}" mpiwhy -p "$job"
expect "2: -p gets advice" said 'ptrace_scope is 2: only root' '!MPI_Barrier'
finish_job
expect "2: run warns beforehand" job 'not monitored.*ptrace_scope is 2'

echo 3 >$scope
try mpiwhy run --no-save -- mpirun.mpich -n 2 "$build/samples/endings.mpich" null
expect "3: run names the rank and the obstacle" said 'Rank 1 .*SIGSEGV' 'ptrace_scope is 3' '!root'
ulimit -c unlimited
try "${user[@]}" sh -c 'sleep 200 & sleep 1; mpiwhy -p $!; kill -ABRT $!; wait; mpiwhy core'
expect "3: a core is read, as advised" said 'ptrace_scope is 3: nobody may' 'SIGABRT'

exit $((failures != 0))
