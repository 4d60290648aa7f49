#!/usr/bin/env bash
# A test double for launchers that Debian lacks.
#
#   mpirun.mpich -pmi-port ... launcher.sh pals|flux|jsrun|mvapich NAME SIZE COMMAND...
#
# Hydra still connects the ranks. This takes its other variables away, and gives the rank those of
# that launcher, in a job of that name. The rank's parent is named like that launcher's daemon.
set -eu
kind=$1 name=$2 size=$3 rank=$PMI_ID here=$MPI_LOCALNRANKS
shift 3
unset MPI_LOCALNRANKS MPI_LOCALRANKID MPIR_CVAR_CH3_INTERFACE_HOSTNAME
case $kind in
  pals)
    daemon=palsd
    variables=("PALS_RANKID=$rank" "PALS_LOCAL_SIZE=$here" "PALS_APID=$name")
    ;;
  flux)
    daemon=flux-shell
    variables=("FLUX_TASK_RANK=$rank" "FLUX_JOB_SIZE=$size" "FLUX_JOB_NNODES=$((size / here))"
      "FLUX_JOB_ID=ƒ$name")
    ;;
  jsrun)
    daemon=jsmd
    variables=({JSM_NAMESPACE,OMPI_COMM_WORLD}_{"RANK=$rank","SIZE=$size","LOCAL_SIZE=$here"}
      "PMIX_NAMESPACE=$name")
    ;;
  mvapich)
    daemon=mpispawn
    variables=(MVP_COMM_WORLD_{"RANK=$rank","SIZE=$size","LOCAL_SIZE=$here"} "MPIRUN_ID=$name")
    ;;
esac
# The daemon is no rank, so it must start without PMI_ID. It outlives a rank that is killed, which
# Hydra announces with SIGUSR1.
# shellcheck disable=SC2016
exec env -u PMI_ID bash -c 'printf %s "$0" >/proc/self/comm; trap : USR1; env "$@"; status=$?
  ((status == 137)) || exit $status; read -rt 200 <> <(:)' "$daemon" "PMI_ID=$rank" "${variables[@]}" "$@"
