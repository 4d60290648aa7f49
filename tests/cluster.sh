#!/usr/bin/env bash
# cluster.sh FOLDER slurm|gridengine|ssh: makes the hosts login, n1 and n2 out of namespaces, with that
# real program between them. They share the file system, but no processes, and reach nothing else. It
# prints "ready", and takes them down when its input ends. It needs root. If FOLDER/packages holds
# unpacked Debian packages, the hosts see those as installed.
#
# cluster.sh FOLDER on HOST COMMAND...: runs a command on one of them.
set -euo pipefail
home=$1
export SLURM_CONF=$home/slurm.conf SGE_ROOT=$home/sge SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
if [[ $2 == on ]]; then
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
[[ ! -e $home/packages ]] || mount -t overlay -o "lowerdir=$home/packages/usr:/usr" none /usr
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
    SlurmdParameters=config_overrides SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory \
    DefMemPerCPU=100 SchedulerParameters=batch_sched_delay=0,bf_interval=1 \
    'NodeName=n[1-2] CPUs=2 RealMemory=200' 'PartitionName=main Nodes=ALL Default=YES' >"$home/slurm.conf"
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

# Its parallel environments start two slots on a host; "tight" allows qrsh -inherit, and "loose" not.
start_gridengine() {
  local share=/usr/share/gridengine cell=$SGE_ROOT/default kind
  mkdir -p "$cell/common" "$SGE_ROOT"/{spooldb,qmaster/job_scripts,execd,bin,utilbin}
  ln -s "$share/util" "$SGE_ROOT"
  ln -s /usr/lib/gridengine "$SGE_ROOT/bin/lx-amd64"
  ln -s /usr/lib/gridengine "$SGE_ROOT/utilbin/lx-amd64"
  echo login >"$cell/common/act_qmaster"
  sed "s|/var/spool/gridengine|$SGE_ROOT|; s/sgeadmin/none/" "$share/default-bootstrap" >"$cell/common/bootstrap"
  sed -E "s|/var/spool/gridengine|$SGE_ROOT|; s/^(min_.id).*/\1 0/; s|^mailer.*|mailer /bin/true|
    s/^(enforce_user).*/\1 false/; s/^(load_report_time).*/\1 00:00:02/" "$share/default-configuration" >"$home/configuration"
  {
    on login /usr/lib/gridengine/spoolinit berkeleydb libspoolb "$SGE_ROOT/spooldb" init
    on login /usr/lib/gridengine/spooldefaults configuration "$home/configuration"
    on login /usr/lib/gridengine/spooldefaults complexes "$share/util/resources/centry"
    on login /usr/lib/gridengine/spooldefaults usersets "$share/util/resources/usersets"
    on login /usr/lib/gridengine/spooldefaults managers root
    on login env SGE_ND=1 /usr/sbin/sge_qmaster &
    within_30_seconds listens login "$SGE_QMASTER_PORT"
    on login qconf -ah n1,n2
    on login qconf -as login,n1,n2
    on login qconf -ssconf | sed -E 's/^(schedule_interval).*/\1 0:0:1/' >"$home/scheduler"
    on login qconf -Msconf "$home/scheduler"
    for kind in tight:TRUE loose:FALSE; do
      printf '%s\n' "pe_name ${kind%:*}" 'slots 99' 'user_lists NONE' 'xuser_lists NONE' \
        'start_proc_args NONE' 'stop_proc_args NONE' 'allocation_rule 2' "control_slaves ${kind#*:}" \
        'job_is_first_task FALSE' 'urgency_slots min' 'accounting_summary FALSE' 'qsort_args NONE' >"$home/pe"
      on login qconf -Ap "$home/pe"
    done
    on login qconf -sq | sed -E 's/^(qname).*/\1 a-queue-with-a-name-that-qstat-would-cut.q/; s/^(hostlist).*/\1 n1 n2/; s/^(slots).*/\1 4/
      s/^(pe_list).*/\1 tight loose/; s/^(load_thresholds).*/\1 NONE/; s|^shell .*|shell /bin/sh|' >"$home/queue"
    on login qconf -Aq "$home/queue"
    for host in n1 n2; do
      on "$host" env SGE_ND=1 /usr/sbin/sge_execd &
    done
  } &>>"$home/log"
  within_30_seconds has_both_queues
}
has_both_queues() { ! on login qstat -f -qs u | grep -q a-queue; }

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
