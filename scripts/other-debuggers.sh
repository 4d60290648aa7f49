#!/usr/bin/env bash
# Runs the tests that use a debugger in other versions of it, with the same plugin file and script.
# It takes them from conda-forge into build/matrix, and needs the build folder of test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

(($# > 0)) || set -- lldb=18 lldb=21 gdb=9 gdb=18
failed=0
for package in "$@"; do
  debugger=${package%=*} folder=build/matrix/${package/=/-}
  from_conda_forge "$folder" "$package"
  echo "With $package:"
  env "MPIWHY_${debugger^^}=$PWD/$folder/bin/$debugger" build/tests/end_to_end_tests --gtest_brief=1 \
    --gtest_filter="*/$debugger*:*_$debugger*:*${debugger^}*" || failed=1
done
exit "$failed"
