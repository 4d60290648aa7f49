#!/usr/bin/env bash
# in_cgroup.sh BYTES COMMAND...: runs the command in a new memory cgroup under our own, with that
# limit and no swap. It needs root, or a cgroup that is delegated to the user.
set -euo pipefail
if own=$(grep -oP '^\d+:memory:\K.*' /proc/self/cgroup); then
  folder=/sys/fs/cgroup/memory$own/mpiwhy-test-$$
  limits=("memory.limit_in_bytes=$1" memory.swappiness=0)
else
  folder=/sys/fs/cgroup$(grep -oP '^0::\K.*' /proc/self/cgroup)/mpiwhy-test-$$
  limits=("memory.max=$1" memory.swap.max=0)
fi
shift
mkdir "$folder"
remove() {
  for _ in {1..100}; do
    rmdir "$folder" 2>/dev/null && return
    sleep 0.05
  done
}
trap remove EXIT
for limit in "${limits[@]}"; do
  echo "${limit#*=}" >"$folder/${limit%=*}"
done
(
  echo "$BASHPID" >"$folder/cgroup.procs"
  exec "$@"
)
