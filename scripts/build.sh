#!/usr/bin/env bash
# Installs what is missing, and builds the product and the samples into build/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
source scripts/configure.sh

install_packages "${BUILD_PACKAGES[@]}"
configure LLDB_PLUGIN SAMPLES
cmake --build --preset release --target mpiwhy mpiwhy-lldb samples
