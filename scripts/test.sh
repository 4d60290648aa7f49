#!/usr/bin/env bash
# test.sh [PRESET [CTEST ARGUMENTS...]]: installs what is missing, builds, and runs the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
source scripts/browser-packages.sh
preset=${1:-release}

install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BROWSER_PACKAGES[@]}"
scripts/get-test-inputs.sh || echo "Going on without it." >&2
cmake --preset "$preset" -DMPIWHY_TESTS=ON -DMPIWHY_WERROR="${CI:+ON}" >/dev/null
cmake --build --preset "$preset"

# A sanitizer's report counts even if it is of a helper process whose end no test looks at.
reports=build-sanitize/reports
[[ $preset != sanitize ]] || { rm -rf "$reports" && mkdir --mode 1777 "$reports"; }
ctest --preset "$preset" --parallel "$(nproc)" "${@:2}"
[[ $preset != sanitize ]] || ! grep -rE 'ERROR: |runtime error' "$reports"
