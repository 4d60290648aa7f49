#!/usr/bin/env bash
# cluster.sh FOLDER slurm|ssh: makes the hosts login, n1 and n2 out of namespaces, with a real Slurm or
# real ssh between them. They share the file system, but no processes, and reach nothing else. It
# prints "ready", and takes them down when its input ends. It needs root.
#
# cluster.sh FOLDER on HOST COMMAND...: runs a command on one of them.
set -euo pipefail
home=$1
if [[ $2 == on ]]; then
  export SLURM_CONF=$home/slurm.conf
  exec nsenter --target "$(<"$home/$3.init")" --net --uts --pid --mount --wd="$PWD" "${@:4}"
fi
if [[ ${3:-} != --inside ]]; then
  exec unshare --net --mount "$0" "$@" --inside
fi

on() { "$0" "$home" on "$@"; }
within_30_seconds() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || { cat "$home/log" >&2 && return 1; }
    sleep 0.05
  done
}
has_started() { [[ -e $home/$1.up ]]; }

chmod 755 "$home"
mount -t tmpfs -o mode=755 none /run
printf '%s\n' '127.0.0.1 localhost' '10.9.0.1 login' '10.9.0.2 n1' '10.9.0.3 n2' >"$home/hosts"
mount --bind "$home/hosts" /etc/hosts
ip link add switch type bridge
ip link set switch up

# A host's processes all end with its first one, and that ends with us.
number=0
for host in login n1 n2; do
  # shellcheck disable=SC2016
  setpriv --pdeathsig KILL unshare --net --uts --pid --mount-proc --fork --kill-child bash -c \
    'hostname "$1"; mount -t tmpfs none /dev/shm; : >"$0/$1.up"; while :; do sleep 1000 & wait; done' \
    "$home" "$host" &>>"$home/log" &
  within_30_seconds has_started "$host"
  init=$(<"/proc/$!/task/$!/children")
  echo "${init% }" >"$home/$host.init"
  ip link add "to-$host" type veth peer name eth0 netns "${init% }"
  ip link set "to-$host" master switch up
  on "$host" sh -c "ip link set lo up; ip address add 10.9.0.$((++number))/24 dev eth0; ip link set eth0 up"
done

start_slurm() {
  printf '%s\n' \
    ClusterName=tests SlurmctldHost=login SlurmUser=root "AuthInfo=socket=$home/munge" \
    "StateSaveLocation=$home" "SlurmdSpoolDir=$home/spool.%n" "SlurmctldPidFile=$home/slurmctld.pid" \
    "SlurmdPidFile=$home/%n.pid" TmpFS=/dev/shm ProctrackType=proctrack/linuxproc TaskPlugin=task/none \
    SlurmdParameters=config_overrides SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    'NodeName=n[1-2] CPUs=2' 'PartitionName=main Nodes=ALL Default=YES' >"$home/slurm.conf"
  mungekey --create --keyfile "$home/key"
  on login munged --force --key-file "$home/key" --socket "$home/munge" \
    --pid-file "$home/munged.pid" --seed-file "$home/seed" --log-file "$home/munge.log"
  on login slurmctld -D &>>"$home/log" &
  within_30_seconds listens login 6817
  for host in n1 n2; do
    on "$host" slurmd -D &>>"$home/log" &
  done
  within_30_seconds is_idle
}
is_idle() { [[ $(on login timeout 2 sinfo --noheader --format '%D %t' 2>/dev/null) == "2 idle" ]]; }
listens() { [[ -n $(on "$1" ss --no-header --listening --tcp "sport = $2") ]]; }

# n2 greets its users with a banner. Open MPI names its files by host and pid, which are the same in
# every such cluster, so each has its own TMPDIR.
start_ssh() {
  mkdir /run/sshd
  ssh-keygen -q -t ed25519 -N '' -f "$home/id"
  printf '%s\n' "IdentityFile $home/id" 'StrictHostKeyChecking no' "UserKnownHostsFile $home/known" \
    'KexAlgorithms curve25519-sha256' >"$home/ssh_config"
  for host in login n1 n2; do
    echo "$host $(<"$home/id.pub")" >>"$home/known"
    printf '%s\n' "HostKey $home/id" "AuthorizedKeysFile $home/id.pub" 'StrictModes no' 'UsePAM no' \
      'PidFile none' "SetEnv HOME=$home TMPDIR=$home" >"$home/$host.sshd"
    on "$host" mount --bind "$home/ssh_config" /etc/ssh/ssh_config
  done
  echo 'Authorized users only.' >"$home/banner"
  echo "Banner $home/banner" >>"$home/n2.sshd"
  for host in login n1 n2; do
    on "$host" /usr/sbin/sshd -f "$home/$host.sshd" -E "$home/log"
    within_30_seconds listens "$host" 22
  done
}

"start_$2"
echo ready
read -r || true
for host in login n1 n2; do
  kill -KILL "$(<"$home/$host.init")"
done
wait 2>/dev/null
