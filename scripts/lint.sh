#!/usr/bin/env bash
# Checks the format and runs the linters, on every file. It needs the build folder of test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${LINT_PACKAGES[@]}" "${CROSS_PACKAGES[@]}"

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run -Werror
files '*.py' | xargs -0 /usr/bin/python3 -m flake8
# The architectures' files have one name, so each is checked beside the GDB scripts in its turn.
files '*.py' ':!tests' ':!src/arch/aarch64' | xargs -0 /usr/bin/python3 -m mypy
files 'gdb-scripts/*.py' 'src/arch/aarch64/*.py' | xargs -0 /usr/bin/python3 -m mypy
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
/usr/bin/python3 tests/check_local_names.py src
# Most of clang-tidy's time goes to headers and templates that many files share. So it gets Clang's
# precompiled headers, and the files in the groups that they are compiled in.
rm -rf build/lint
CXX=clang++-22 cmake --preset release -B build/lint >/dev/null
ninja -C build/lint -t targets all | grep -o '^[^:]*\.pch' | xargs ninja -C build/lint >/dev/null
mapfile -t groups < <(find build/lint -name 'unity_*.cxx')
members() { sed -n "s|^#include \"$PWD/\(.*\)\"\$|\1|p" "$@"; }
# These compile only for an AArch64 host.
for_arm=('preload/arch/aarch64/*.cpp' src/arch/aarch64/{host_ptrace,replica_stubs}.cpp)
mapfile -t alone < <(files '*.cpp' "${for_arm[@]/#/:!}" | tr '\0' '\n' | grep -vxFf <(members "${groups[@]}"))
# The analyzer and some checks pass over included files, so each group gets its members' text. A
# message then names the group, in which a comment starts each member.
for group in "${groups[@]}"; do
  text=$(members "$group" | while read -r member; do echo "// $member" && cat "$member"; done)
  printf '%s\n' "${text:?}" >"$group"
done
# From version 22 it passes over system headers, and so takes a fraction of the time.
printf '%s\0' "${groups[@]}" "${alone[@]}" |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build/lint --quiet 2>&1 |
  sed -e '/^[0-9]* warnings\? generated\.$/d' -e '/ Processing file /d'
# The second kind are those that use each part of that host's header.
files "${for_arm[@]}" preload/hold/{audit_library,monitor_client}.cpp preload/heap/allocator_hooks.cpp |
  xargs -0 -I FILE -P "$(nproc)" clang-tidy-22 --quiet FILE -- --target=aarch64-linux-gnu -std=c++20 -I. -Isrc 2>&1 |
  sed -e '/^[0-9]* warnings\? generated\.$/d'
echo "The linters found nothing."
