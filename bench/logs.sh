#!/usr/bin/env bash
# Times mpiwhy on logs of 1 GB that end in a real crash, beside grep looking for the same failures.
# The first argument gives another size, in MB. Each log is in TMPDIR while it is measured.
set -euo pipefail
cd "$(dirname "$0")/.."
source bench/common.sh
prepare

megabytes=${1:-1000}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

job() {
  (
    ulimit -c 0
    mpirun.openmpi --allow-run-as-root --oversubscribe --timeout 60 "$@" 2>&1 || true
  )
}
job -n 2 build/samples/fails.openmpi twice >"$folder/crash"
job -n 4 --tag-output --timestamp-output build/samples/fails.openmpi null everyone >"$folder/tagged"
job -n 2 /usr/bin/python3 -m mpi4py samples/logs/fails.py raise | sed -n '/^Traceback/,/^Value/p' \
  >"$folder/traceback"

# Each prints 20 MB or so, which is repeated. That is far more than mpiwhy remembers.
numbers() {
  awk -v tags="${1:-}" 'BEGIN {
    for (i = 0; i < 250000; ++i) {
      if (tags) printf "Fri Dec 25 18:49:%02d 2026[1,%d]<stdout>:", i % 60, rand() * 512
      printf "step %d: residual %g, energy %.8f, dt %g\n", i, rand() ^ 20, (rand() - 0.5) * 1e4, rand()
    }
  }'
}
words() {
  awk 'BEGIN {
    for (i = 0; i < 250000; ++i) {
      line = sprintf("2026-12-25T18:49:%02d.%03dZ [1,%d]<stdout>:", i % 60, i % 1000, rand() * 512)
      for (n = 20 + rand() * 80; n > 0; --n) line = line (rand() < 0.17 ? " " : sprintf("%c", 97 + rand() * 26))
      print line
    }
  }'
}
# copies FILE: with other pids each time.
copies() {
  awk '{ lines[NR] = $0 } END {
    for (i = 0; size < 2e7; ++i) {
      for (n = 1; n <= NR; ++n) {
        line = lines[n]
        if (match(line, /:[0-9][0-9][0-9][0-9][0-9]+\]/)) line = substr(line, 1, RSTART) (10000 + i) substr(line, RSTART + RLENGTH - 2)
        size += length(line)
        print line
      }
    }
  }' "$1"
}
one_line() { head -c 20000000 /dev/zero | tr '\0' .; }

# measure COMMAND...: prints seconds, seconds of CPU and kilobytes.
measure() {
  /usr/bin/time --quiet --format '%e %U %S %M' --output "$folder/time" "$@" >"$folder/output" || true
  awk '{ print $1, $2 + $3, $4 }' "$folder/time"
}

row() {
  local log=$folder/job.log ours
  "${@:2}" >"$folder/piece"
  : >"$log"
  while (($(stat -c %s "$log") < megabytes * 1000000)); do cat "$folder/piece" >>"$log"; done
  cat "$folder/crash" >>"$log"
  ours=$(measure build/bin/mpiwhy "$log")
  grep -qF '[double-free]' "$folder/output" || { echo "mpiwhy missed the crash in: $1" >&2 && return 1; }
  echo "$(stat -c %s "$log") $ours" \
    "$(measure env LC_ALL=C grep -cE 'Signal: |Caught signal|Traceback|srun: error|free\(\): ' "$log")" |
    awk -v name="$1" '{
      printf "| %s | %.0f | %.0f | %.0f MB | %.0f | %.0f MB |\n", name, $1 / 1e6 / $2, $1 / 1e6 / $3,
        $4 / 1000, $1 / 1e6 / $6, $7 / 1000
    }'
}

echo "| Log | MB/s | MB per CPU second | Peak memory | grep's MB per CPU second | grep's memory |"
echo "|---|---:|---:|---:|---:|---:|"
row "A solver's output" numbers
row "The same, with tags and time stamps" numbers tags
row "Random words, with tags and time stamps" words
row "Only Open MPI backtraces, tagged" copies "$folder/tagged"
row "Only Python tracebacks" copies "$folder/traceback"
row "One line" one_line
