#!/usr/bin/env bash
# install.sh [PREFIX]: builds mpiwhy and installs it in PREFIX, or in ~/.local, on any Linux and
# without root. The compiler and the libraries come from conda-forge, and are removed afterwards.
set -euo pipefail
prefix=$(realpath -m "${1:-$HOME/.local}")
cd "$(dirname "$0")/.."
source scripts/packages.sh
mkdir -p "$prefix"

# With this sysroot, one installation serves all nodes that have glibc 2.28 or later.
work=build-install
machine=$(uname -m)
platform=linux-${machine/x86_64/64}
from_conda_forge $work/tools {gcc,gxx}_"$platform" sysroot_"$platform"=2.28 cmake ninja patchelf \
  bzip2 'libcapstone<6' cli11 elfutils fmt libarchive libiconv liblzma-devel libseccomp lz4-c nlohmann_json re2 simdjson \
  zlib zstd
from_conda_forge $work/lldb --no-deps lldb=19 # for its headers
tools=$PWD/$work/tools

# A site's modules must not reach the build.
unset {C,CXX,CPP,LD}FLAGS CPATH {C,CPLUS}_INCLUDE_PATH {LD_,}LIBRARY_PATH LD_RUN_PATH LD_PRELOAD
export PATH=$tools/bin:$PATH
cmake -S . -B $work/objects -G Ninja --log-level=WARNING -DMPIWHY_{PREFER_STATIC,SAMPLES,TESTS}=OFF -DIconv_IS_BUILT_IN=OFF \
  -DCMAKE_C_COMPILER="$machine"-conda-linux-gnu-gcc -DCMAKE_CXX_COMPILER="$machine"-conda-linux-gnu-g++ \
  -DCMAKE_{PREFIX,FIND_ROOT}_PATH="$tools" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
  -DMPIWHY_LLDB_INCLUDE_DIR="$PWD/$work/lldb/include" \
  -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed -DCMAKE_MODULE_LINKER_FLAGS='-static-libstdc++ -static-libgcc'
# Each compiler takes up to 1.5 GB, and a login node is shared.
cmake --build $work/objects --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(($(nproc) < 4 ? $(nproc) : 4))}"
cmake --install $work/objects --prefix "$prefix" --strip >/dev/null

# The programs get copies of their libraries, and an RPATH, which LD_LIBRARY_PATH does not override.
programs=("$prefix/bin/mpiwhy" "$prefix/libexec/mpiwhy/mpiwhy-nvml")
mkdir -p "$prefix/lib/mpiwhy"
LD_LIBRARY_PATH=$tools/lib ldd "${programs[@]}" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | grep -F "$tools/" |
  while read -r library; do cp --remove-destination "$library" "$prefix/lib/mpiwhy"; done
cp --remove-destination "$tools"/lib/libcapstone.so.? "$prefix/lib/mpiwhy" # It is loaded only when needed.
patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/mpiwhy" "${programs[0]}"
patchelf --force-rpath --set-rpath "\$ORIGIN/../../lib/mpiwhy" "${programs[1]}"
for library in "$prefix"/lib/libmpiwhy-*.so; do patchelf --remove-rpath "$library"; done
rm -rf $work
echo "$("$prefix/bin/mpiwhy" --version) is in $prefix/bin."
echo "Put that on your PATH, or run: module use $prefix/share/modulefiles; module load mpiwhy"
