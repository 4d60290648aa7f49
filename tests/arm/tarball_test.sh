#!/usr/bin/env bash
# tarball_test.sh BUILD: runs the tarball for AArch64 in the emulated machine. It explains a crash
# under `run` and a live hang there, and each architecture opens the other's snapshots.
set -euo pipefail
own=$(realpath "$1")
cd "$(dirname "$0")/../.."
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT

tar --extract --strip-components 1 --directory "$work" --file "$(MPIWHY_BUILD=build/arm scripts/package.sh "$work")"
{ "$own/bin/mpiwhy" run --save "$work/own.snapshot" -- "$own/samples/double_free" medium; } &>/dev/null || true

cat >"$work/guest.sh" <<'END'
samples=$PWD/build/arm/samples
rm /usr/lib/aarch64-linux-gnu/{libcapstone,libZydis,libfmt}.so*
cd "$1"
bin/mpiwhy own.snapshot --json >own.json
bin/mpiwhy run --save crash.snapshot -- mpirun.mpich -n 2 \
  env LD_PRELOAD="$samples/libstandin.so" "$samples/mpi_job.mpich" &>run.log
bin/mpiwhy crash.snapshot --json >crash.json
mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 "$samples/messages.openmpi" tags 1 &>job.log &
for _ in {1..600}; do (($(grep -c ready=1 job.log) == 2)) && break || sleep 0.1; done
bin/mpiwhy -p $! --save hang.snapshot >/dev/null
bin/mpiwhy hang.snapshot --json >hang.json
kill $!
END
VM_OUTPUT=$work VM_SECONDS=280 tests/in_vm.sh --arm bash "$work/guest.sh" "$work"

for expected in own=double-free crash=allocator-mismatch hang=message-mismatch; do
  name=$work/${expected%=*}
  (cd "$work" && "$own/bin/mpiwhy" "${expected%=*}.snapshot" --json >"$name.here.json") || (($? == 1))
  cmp "$name.json" "$name.here.json"
  python3 -c 'import json, sys
first = json.load(open(sys.argv[1]))["findings"][0]
assert (first["id"], first["certainty"]) == (sys.argv[2], "proved"), first' "$name.json" "${expected#*=}"
  echo "ok: $expected"
done
