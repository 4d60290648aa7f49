#!/usr/bin/env bash
# under_slurm.sh COMMAND...: runs the command with a one-node Slurm of its own. That lives in a
# network namespace with nothing but loopback, so it meets no other Slurm. It needs root.
set -euo pipefail
if [[ ${1:-} != --inside ]]; then
  exec unshare --net --uts "$0" --inside "$@"
fi
shift
hostname localhost
ip link set lo up
# getaddrinfo ignores a machine whose only address is 127.0.0.1.
ip address add 127.0.0.9/8 dev lo

home=$(mktemp -d /tmp/mpiwhy-slurm-XXXXXX)
chmod 755 "$home"
export SLURM_CONF=$home/slurm.conf
printf '%s\n' \
  ClusterName=tests 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root \
  "AuthInfo=socket=$home/munge" "StateSaveLocation=$home" "SlurmdSpoolDir=$home/spool" \
  "SlurmctldPidFile=$home/slurmctld.pid" "SlurmdPidFile=$home/slurmd.pid" "TmpFS=$home" \
  ProctrackType=proctrack/pgid TaskPlugin=task/none SlurmdParameters=config_overrides \
  'NodeName=localhost NodeAddr=127.0.0.1 CPUs=8' 'PartitionName=main Nodes=ALL Default=YES' \
  >"$SLURM_CONF"

started=()
clean_up() {
  timeout 5 scancel --user root --signal KILL || true
  # A step's daemon ends only once it has reported to the controller.
  within_30_seconds has_no_step || true
  kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$home"
}

within_30_seconds() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || { cat "$home/log" >&2 && return 1; }
    sleep 0.1
  done
}
is_idle() { [[ $(timeout 2 sinfo --noheader --format %t 2>/dev/null) == idle ]]; }
has_no_step() { ! compgen -G "$home/spool/localhost_*" >/dev/null; }
trap clean_up EXIT
trap 'exit 143' TERM

mungekey --create --keyfile "$home/key"
munged --foreground --force --key-file "$home/key" --socket "$home/munge" \
  --pid-file "$home/munged.pid" --seed-file "$home/seed" &>>"$home/log" &
started+=($!)
within_30_seconds test -S "$home/munge"
for daemon in slurmctld slurmd; do
  "$daemon" -D &>>"$home/log" &
  started+=($!)
done
within_30_seconds is_idle

"$@" &
started+=($!)
wait $!
