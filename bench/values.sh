#!/usr/bin/env bash
# values.sh [PART [OLD_MPIWHY]]: times the reading of variables. PART is one of these, or "all":
#   print     a variable on 32 hung ranks, beside GDB on each rank in turn
#   stripped  a core and a hang without debug information, beside OLD_MPIWHY if it is given
#   large     a crash in a program with over 200 MB of debug information, beside GDB
set -euo pipefail
part=${1:-all}
old=${2:+$(realpath -e "$2")}
if [[ ! $part =~ ^(all|print|stripped|large)$ ]]; then
  echo "Usage: bench/values.sh [all|print|stripped|large [OLD_MPIWHY]]" >&2
  exit 2
fi
cd "$(dirname "$0")/.."
source bench/common.sh
prepare clang

folder=build/bench/values
rm -rf "$folder"
source bench/job.sh
export DEBUGINFOD_URLS=""
sample=samples/values/uneven_steps.c
no_debug_files="-iex 'set debug-file-directory /none'"

# expect PATTERN COMMAND: a fast answer counts only if it is the right one.
expect() {
  local output
  output=$(sh -c "$2" 2>&1) || true
  [[ $output =~ $1 ]] && return
  printf '%s did not print %s, but:\n%s\n' "$2" "$1" "$output" >&2
  return 1
}

# start_hang RANKS PROGRAM: the ranks sleep where Open MPI would yield, so that the tools have the
# processors to themselves.
start_hang() {
  cc -O2 -shared -fPIC -x c - -o "$folder/libsleepy.so" <<<'#include <unistd.h>
    int sched_yield(void) { return usleep(20000); }'
  # shellcheck disable=SC2016
  OMPI_MCA_mpi_yield_when_idle=1 start_job openmpi "$1" sh -c \
    'echo "pid=$$ ready=1" && LD_PRELOAD=$0 exec "$1"' "$folder/libsleepy.so" "$2"
  while (($(count_lines '^ready ') < $1)); do
    kill -0 "$launcher"
    sleep 0.1
  done
  sleep 0.5
}

# take_core CORE COMMAND...: GDB writes the core whatever core_pattern and ulimit -c say.
take_core() {
  gdb -q -nx -batch --readnever -ex run -ex "gcore $1" --args "${@:2}" </dev/null &>"$1.log"
}

print_part() {
  local program=$folder/uneven_steps each select ours peer quick_peer
  mpicc.openmpi -g -O0 "$sample" -o "$program"
  start_hang 32 "$program"
  each="xargs --arg-file $folder/pids --max-args 1 gdb -nx -batch"
  select="-ex 'frame function advance' -ex 'print step' -p"
  ours="build/bin/mpiwhy print step -p $launcher"
  peer="$each $select"
  quick_peer="$each $no_debug_files $select"
  expect 'rank 2 +7.*ranks 0-1,3-31 +8' "$ours"
  expect '^31$' "$quick_peer 2>&1 | grep -c ' = 8$'"
  printf '\nA local variable on 32 hung ranks; GDB attaches to each in turn.\n\n'
  compare "mpiwhy print step" "$ours" "gdb" "$peer" "gdb, without debug files" "$quick_peer"
  end_job
}

# beside_old ARGUMENTS
beside_old() {
  compare "mpiwhy" "build/bin/mpiwhy $1" ${old:+"the older mpiwhy" "'$old' $1"}
}

stripped_part() {
  local program=$folder/stripped
  mpicc.openmpi -O2 -s "$sample" -o "$program"
  # A process that is started alone is rank 0 of 1.
  OMPI_MCA_ess_singleton_isolated=1 take_core "$program.core" "$program" 0 crash
  expect_finding null-dereference "$program.core"
  printf '\nThe core of a stripped program:\n\n'
  beside_old "$program.core"

  start_hang 4 "$program"
  expect_finding collective-mismatch -p "$launcher" --samples 1
  printf '\nOne sample of 4 hung ranks of that program:\n\n'
  beside_old "-p $launcher --samples 1"
  end_job
}

write_large_sources() {
  cat >"$folder/solver.h" <<'END'
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

template <int N> struct Cell { double density[N]; std::string material; };
template <int N> struct Solver {
  std::vector<Cell<N>> cells;
  std::map<int, std::shared_ptr<Cell<N>>> ghosts;
  std::unordered_map<std::string, std::function<double(const Cell<N>&)>> probes;
  double step() {
    cells.emplace_back();
    ghosts[N] = std::make_shared<Cell<N>>(cells.back());
    probes["density"] = [](const Cell<N>& cell) { return cell.density[0]; };
    return probes.begin()->second(cells.front());
  }
};
END
  cat >"$folder/unit.cpp" <<'END'
#include "solver.h"
double solve() { return Solver<1>().step() + Solver<2>().step() + Solver<3>().step(); }
END
  cat >"$folder/main.cpp" <<'END'
#include "solver.h"
struct Halo { int width; double inflow; };
struct Patch { int cells; Halo* halo; };
struct Mesh { double spacing; Patch* patch; };
double advance(const Mesh* mesh, int steps) {
  double total = 0;
  for (int step = 0; step < steps; ++step) total += Solver<4>().step() + mesh->patch->halo->inflow;
  return total;
}
int main() {
  Patch patch = {100, nullptr};
  Mesh mesh = {0.5, &patch};
  return advance(&mesh, 8) > 0;
}
END
}

# section_bytes PATTERN FILE
section_bytes() {
  size -A "$2" | awk -v pattern="$1" '$1 ~ pattern { sum += $2 } END { printf "%d\n", sum }'
}

# build_large COMPILER PROGRAM: links one unit many times, and then the one that crashes. Sets `units`.
build_large() {
  local unit=$folder/unit.o copies=()
  "$1" -g -O1 -c "$folder/unit.cpp" -o "$unit"
  "$1" -g -O0 -c "$folder/main.cpp" -o "$folder/main.o"
  # Without groups or global names, the linker keeps the code of every copy.
  objcopy --remove-section .group --wildcard --localize-symbol '*' "$unit"
  # It does merge the copies' strings, so those do not count towards the size.
  units=$((210000000 / $(section_bytes '^\.debug_(info|line|loclists|rnglists)$' "$unit") + 1))
  while ((${#copies[@]} < units - 1)); do copies+=("$unit"); done
  # objcopy cannot make GCC's "unique" symbols local.
  "$1" -Wl,--allow-multiple-definition "${copies[@]}" "$folder/main.o" -o "$2"
}

large_part() {
  local compiler units program=$folder/large core=$folder/large.core
  local ours="build/bin/mpiwhy $core" commands="-ex bt -ex 'info locals' $program $core"
  write_large_sources
  for compiler in g++ clang++; do
    build_large "$compiler" "$program"
    take_core "$core" "$program"
    expect 'mesh->patch->halo.*\[null-dereference\]|\[null-dereference\].*mesh->patch->halo' "$ours"
    expect 'step = 0' "gdb -nx -batch $no_debug_files $commands"
    printf '\nA null pointer in the last of %d units from %s, with %d MB of debug information:\n\n' \
      "$units" "$compiler" $(($(section_bytes '^\.debug_' "$program") / 1000000))
    compare "mpiwhy" "$ours" "gdb, bt and info locals" "gdb -nx -batch $commands" \
      "gdb, without debug files" "gdb -nx -batch $no_debug_files $commands"
    rm "$program"
  done
}

for name in print stripped large; do
  if [[ $part == all || $part == "$name" ]]; then "${name}_part"; fi
done
