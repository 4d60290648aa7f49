#!/usr/bin/env bash
# Test doubles for the commands of PBS, LSF and Flux, which Debian lacks. A link's name chooses one.
# They print and refuse as those programs' sources and manuals say, and reach a host by the real ssh.
# The link "ssh" is that of a site that forbids it.
#
# Each has a running job on n1 and n2, and a waiting one. PBS and LSF have an array, whose second
# task runs there too. Every call is added to the file "calls" beside the link.
set -eu
folder=$(dirname "$0") program=$(basename "$0")
echo "$program $*" >>"$folder/calls"

fail() {
  echo "$2" >&2
  exit "$1"
}
on() { /usr/bin/ssh -n -o LogLevel=ERROR "$1" "$(printf '%q ' "${@:2}")"; }

# The task manager knows a host by its line in the node file. A task prints into the job's output.
spawn_task() {
  [[ ${PBS_ENVIRONMENT:-} && ${PBS_JOBCOOKIE:-} == secret ]] || fail 255 "$program: not executing under PBS"
  grep -qxF "$1" "$PBS_NODEFILE" || fail 255 "$program: host \"$1\" is not a node in job <$PBS_JOBID>"
  on "${1%%.*}" "${@:2}" &>>"$folder/job-output"
}

pbs_job() {
  printf '%s\n' "Job Id: $1.server" '    Job_Name = a = b' "    Job_Owner = $(id -un)@login" "    job_state = $2"
  [[ $2 != R ]] || printf '    exec_host = n1/0*2+n1/1+n\n\t2/0-1,3\n'
}

case "$program $*" in
  "qstat -f 4711" | "qstat -f 4711.server") pbs_job 4711 R ;;
  "qstat -f 4712[2]" | "qstat -f 4712[2].server") pbs_job '4712[2]' R ;;
  "qstat -f 4712[]") pbs_job '4712[]' B ;;
  "qstat -f 4713") pbs_job 4713 Q ;;
  "qstat -f "*) fail 153 "qstat: Unknown Job Id $2.server" ;;
  "pbs_tmrsh "*) spawn_task "$@" ;;
  "pbsdsh -h "*" -- "*) spawn_task "$2" "${@:4}" ;;
  "pbs_attach -j 4711.server "* | "pbs_attach -j 4712[2].server "*) exec "${@:3}" ;;

  "bjobs -noheader -X -o jobid jobindex stat user exec_host "*)
    case $5 in
      4711) echo "4711 0 RUN $(id -un) 2*n1:2*n2" ;;
      4712) printf '%s\n' "4712 1 DONE $(id -un) n1" "4712 2 RUN $(id -un) n1:n1:n2:n2" ;;
      "4712[2]") echo "4712 2 RUN $(id -un) n1:n1:n2:n2" ;;
      4713) echo "4713 0 PEND $(id -un) -" ;;
      *) fail 255 "Job <$5> is not found" ;;
    esac
    ;;
  "blaunch -z "*)
    [[ ${LSB_JOBID:-} ]] || fail 255 "blaunch: LSB_JOBID is not set"
    for host in $2; do on "$host" sh -c "${*:3}" & done
    wait
    ;;

  "flux jobs -n -o {id.f58} {state} {userid} {nodelist} "*)
    case $5 in
      fBatch | 4711) echo "ƒBatch RUN $UID n[1-2]" ;;
      fWaits) echo "ƒWaits SCHED $UID " ;;
      fStep) [[ ${FLUX_URI:-} == local:///batch ]] || fail 0 "JobID fStep unknown" && echo "ƒStep RUN $UID n[1-2]" ;;
      *) fail 0 "JobID $5 unknown" ;;
    esac
    ;;
  "flux exec --jobid=fBatch --dir=/ "* | "flux exec --jobid=fStep --dir=/ "*)
    for host in n1 n2; do on "$host" "${@:4}" & done
    wait
    ;;

  "ssh "*) fail 255 "Permission denied (publickey)." ;;
  *) fail 2 "$program: illegal usage" ;;
esac
