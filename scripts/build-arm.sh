#!/usr/bin/env bash
# build-arm.sh [TARGET...]: on x86-64, installs what is missing and builds for AArch64 into
# build/arm. Those targets are built beside the product.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_packages cmake ninja-build ccache "${CROSS_PACKAGES[@]}"
scripts/arm-root.sh
cmake --preset arm -DMPIWHY_WERROR="${CI:+ON}" >/dev/null
cmake --build --preset arm --target mpiwhy mpiwhy-lldb "$@"
