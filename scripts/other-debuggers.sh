#!/usr/bin/env bash
# other-debuggers.sh [LLDB GDB]...: runs the debuggers' tests in those versions, with the same plugin
# file and script. It takes them from conda-forge, and needs the build folder of test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

(($# > 0)) || set -- 18 9 21 18
tests='*/Debuggers.*:*/InDebugger.*:BadInput.*FrontEnd:CudaSources.AllFrontEnds*:*/Jobs.*Debugger*'
tests+=':*/EveryWait.*FrontEnd*:*/Samples.*/deepbind*:*/Samples.*/double_free_[fs]*'
failed=0
while (($# > 0)); do
  from_conda_forge "build/matrix/lldb-$1" "lldb=$1"
  from_conda_forge "build/matrix/gdb-$2" "gdb=$2"
  echo "With LLDB $1 and GDB $2:"
  export MPIWHY_LLDB=$PWD/build/matrix/lldb-$1/bin/lldb MPIWHY_GDB=$PWD/build/matrix/gdb-$2/bin/gdb
  build/tests/end_to_end_tests --gtest_brief=1 --gtest_filter="$tests" || failed=1
  MPIWHY_BUILD=$PWD/build /usr/bin/python3 -B tests/terminal/parallel_debugger_test.py || failed=1
  shift 2
done
exit "$failed"
