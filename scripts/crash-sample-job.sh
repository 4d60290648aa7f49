#!/usr/bin/env bash
# crash-sample-job.sh CORE: runs a 4-rank MPI job whose rank 1 crashes, and saves that rank's core.
# The rank runs under GDB, which writes the core whatever core_pattern and ulimit -c say.
set -euo pipefail
core=$(realpath -m "$1")
samples=$(realpath "${MPIWHY_BUILD:-$(dirname "$0")/../build}/samples")
mkdir -p "$(dirname "$core")"
rm -f "$core"

# LD_PRELOAD cannot hold a space, so the library is named from its own folder.
cd "$samples"
rank=(env LD_PRELOAD=./libstandin.so ./mpi_job.openmpi)
as_root=()
((EUID != 0)) || as_root=(--allow-run-as-root)
mpirun.openmpi "${as_root[@]}" --oversubscribe --timeout 120 \
  -n 1 "${rank[@]}" : \
  -n 1 gdb -q -nx -batch -ex run -ex "gcore $core" --args "${rank[@]}" : \
  -n 2 "${rank[@]}" </dev/null >"$core.log" 2>&1 || true

if [[ ! -s $core ]]; then
  echo "The job left no core. It printed:" >&2
  cat "$core.log" >&2
  exit 1
fi
rm "$core.log"
