#!/usr/bin/env bash
# test.sh [PRESET [CTEST ARGUMENTS...]]: installs what is missing, builds, and runs the tests.
# The preset is release (the default), sanitize, or fast: the unit tests that start no process.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
source scripts/browser-packages.sh
source scripts/configure.sh
preset=${1:-release}

if [[ $preset == fast ]]; then
  install_packages "${ENGINE_PACKAGES[@]}" "${UNIT_TEST_PACKAGES[@]}"
  configure UNIT_TESTS
  cmake --build --preset fast
  exec ctest --preset fast --parallel "$(nproc)" "${@:2}"
fi

install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BROWSER_PACKAGES[@]}"
if [[ $(uname -m) == x86_64 ]]; then
  scripts/get-test-inputs.sh || echo "Going on without it." >&2
  if [[ $preset == release ]]; then
    install_packages "${ARM_TEST_PACKAGES[@]}"
    scripts/build-arm.sh samples sample-variants
  fi
fi
cmake --preset "$preset" -DMPIWHY_{LLDB_PLUGIN,TESTS}=ON -DMPIWHY_WERROR="${CI:+ON}" >/dev/null
cmake --build --preset "$preset"

# A sanitizer's report counts even if it is of a helper process whose end no test looks at.
reports=build-sanitize/reports
[[ $preset != sanitize ]] || { rm -rf "$reports" && mkdir --mode 1777 "$reports"; }
ctest --preset "$preset" --parallel "$(nproc)" "${@:2}"
[[ $preset != sanitize ]] || ! grep -rE 'ERROR: |runtime error' "$reports"
