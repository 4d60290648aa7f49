# shellcheck shell=bash
# What the benchmarks share. They source this file.

# prepare [PACKAGE...]: installs what is missing, and builds.
# shellcheck disable=SC2120
prepare() {
  source scripts/packages.sh
  install_packages "${BENCH_PACKAGES[@]}" "$@"
  scripts/build.sh >/dev/null
}

# expect_finding ID ARGUMENTS...: a fast answer counts only if it is the right one.
expect_finding() {
  local report
  report=$(build/bin/mpiwhy "${@:2}") || true
  [[ $report == *"[$1]"* ]] && return
  printf 'mpiwhy did not find %s. It printed:\n%s\n' "$1" "$report" >&2
  return 1
}

# compare NAME COMMAND [NAME COMMAND]...: prints each command's median time, its ratio to the first
# command's, and its peak memory.
compare() {
  local results first="" seconds kilobytes
  results=$(mktemp)
  echo "| Command | Median time | Times mpiwhy's | Peak memory |"
  echo "|---|---:|---:|---:|"
  while (($# > 0)); do
    hyperfine --shell=none --ignore-failure --warmup 1 --min-runs 5 --command-name run \
      --export-csv "$results" "$2" &>/dev/null
    seconds=$(awk -F, 'NR == 2 { print $4 }' "$results")
    /usr/bin/time --quiet --format %M --output "$results" sh -c "exec $2" &>/dev/null || true
    kilobytes=$(<"$results")
    awk -v name="$1" -v time="$seconds" -v ours="${first:=$seconds}" -v size="$kilobytes" 'BEGIN {
      printf "| %s | %.1f ms | %.1f | %.0f MB |\n", name, time * 1000, time / ours, size / 1000
    }'
    shift 2
  done
  rm "$results"
}
