#!/usr/bin/env bash
# Installs what is missing, and builds the product and the samples into build/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_packages "${BUILD_PACKAGES[@]}"
# The tests need more packages, so a new build folder leaves them out. The flags are those of
# test.sh, which would else compile everything again.
if [[ ! -e build/build.ninja ]]; then
  cmake --preset release -DMPIWHY_TESTS=OFF -DMPIWHY_WERROR="${CI:+ON}" >/dev/null
fi
cmake --build --preset release --target mpiwhy mpiwhy-lldb samples
