#!/usr/bin/env bash
# Checks the format and runs the linters, on every file. It needs the build folder of test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages "${LINT_PACKAGES[@]}"

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run -Werror
files '*.py' | xargs -0 /usr/bin/python3 -m flake8
files '*.py' ':!tests' | xargs -0 /usr/bin/python3 -m mypy
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
/usr/bin/python3 tests/check_local_names.py src
# Each file is checked alone, which shows a missing #include of ours. Most of the time would go to
# parsing the same headers, so Clang precompiles those.
rm -f build/lint/CMakeCache.txt
CXX=clang++-22 cmake --preset release -B build/lint -DMPIWHY_UNITY=OFF >/dev/null
ninja -C build/lint -t targets all | grep -o '^[^:]*\.pch' | xargs ninja -C build/lint >/dev/null
# From version 22 it passes over system headers, and so takes a fraction of the time.
files '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build/lint --quiet 2>&1 |
  sed -e '/^[0-9]* warnings\? generated\.$/d' -e '/ Processing file /d'
echo "The linters found nothing."
