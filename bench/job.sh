# shellcheck shell=bash
# Starts and ends the job that a benchmark reads. The script that sources this sets `folder` first.

log=${folder:?}/log
mkdir -p "$folder"
launcher=""
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1

count_lines() { grep -c "$1" "$log" || true; }

# start_job MPI RANKS COMMAND...: returns once the ranks are ready, with their pids in a file.
start_job() {
  : >"$log"
  "mpirun.$1" -n "$2" "${@:3}" </dev/null &>>"$log" &
  launcher=$!
  while (($(count_lines ready=1) < $2)); do
    kill -0 "$launcher"
    sleep 0.1
  done
  grep ready=1 "$log" | grep -o 'pid=[0-9]*' | cut -d= -f2 >"$folder/pids"
  sleep 0.5
}

end_job() {
  [[ -n $launcher ]] || return 0
  kill "$launcher"
  wait "$launcher" || true
  launcher=""
}
trap end_job EXIT
