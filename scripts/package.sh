#!/usr/bin/env bash
# package.sh [FOLDER]: makes a Debian package, and a tarball that needs no library of the system's,
# in FOLDER or build/packages. On x86-64 it also makes the tarball for AArch64.
# MPIWHY_BUILD names the one build folder to pack, which must be ready.
set -euo pipefail
output=$(realpath -m "${1:-$(dirname "$0")/../build/packages}")
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages dpkg-dev file
builds=("${MPIWHY_BUILD:-build}")
if [[ -z ${MPIWHY_BUILD:-} ]]; then
  scripts/build.sh
  [[ $(uname -m) != x86_64 ]] || { scripts/build-arm.sh && builds+=(build/arm); }
fi

mkdir -p "$output"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# add_licence NAME: that of the package which the library comes from, and the version of its source.
add_licence() {
  local package
  if [[ -z $root ]]; then
    package=$(dpkg-query --search "*/$machine-linux-gnu/$1" | head -1 | cut -d: -f1)
    dpkg-query --show -f '${source:Package} ${source:Version}\n' "$package:$(dpkg --print-architecture)"
  else
    package=$(basename "$(grep -rl "/$machine-linux-gnu/$1\$" "$root/.packages" | head -1)")
    head -1 "$root/.packages/$package"
  fi >>"$prefix.sources"
  cp "$root/usr/share/doc/$package/copyright" "$licences/$package"
}

needed_by() { readelf --dynamic "$@" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'; }

# add_libraries NAME...: with all that they need.
add_libraries() {
  local name needs
  for name in "$@"; do
    [[ ! -e $prefix/runtime/$name && $name != ld-linux* ]] || continue
    cp "$root/usr/lib/$machine-linux-gnu/$name" "$prefix/runtime"
    add_licence "$name"
    mapfile -t needs < <(needed_by "$prefix/runtime/$name")
    add_libraries "${needs[@]}"
  done
}

make_tarball() {
  local name program archive needs compiler=(cc)
  [[ -z $root ]] || compiler=("$machine-linux-gnu-gcc" --sysroot="$root")
  name=mpiwhy-$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")-linux-$machine
  prefix=$work/$name
  licences=$prefix/share/doc/mpiwhy/libraries
  cmake --install "$build" --prefix "$prefix" --strip >/dev/null
  mkdir "$prefix/runtime" "$licences"

  # Each program goes behind the launcher, with all that it loads. NVML needs glibc's other parts.
  for program in bin/mpiwhy libexec/mpiwhy/mpiwhy-nvml; do
    mv "$prefix/$program" "$prefix/runtime/$(basename "$program").real"
    "${compiler[@]}" -O2 -s -static packaging/launcher.c -o "$prefix/$program"
  done
  mapfile -t needs < <(needed_by "$prefix"/runtime/*.real)
  add_libraries "${needs[@]}" lib{dl.so.2,pthread.so.0,rt.so.1} \
    "$(basename "$(realpath "$root/usr/lib/$machine-linux-gnu/libcapstone.so")")"
  cp "$root/usr/lib/$machine-linux-gnu"/ld-linux*.so.? "$prefix/runtime/mpiwhy"
  for archive in lib{re2,archive,zstd,lz4,iberty}.a; do add_licence "$archive"; done
  sort -u "$prefix.sources" >"$licences/debian-sources"

  tar --create --gzip --owner 0 --group 0 --file "$output/$name.tar.gz" --directory "$work" "$name"
  echo "$output/$name.tar.gz"
}

for build in "${builds[@]}"; do
  machine=x86_64 root=
  [[ $(readelf --file-header "$build/bin/mpiwhy") != *AArch64* ]] || machine=aarch64
  if [[ $machine == "$(uname -m)" ]]; then
    cpack --config "$build/CPackConfig.cmake" -B "$work" >/dev/null
    mv "$work"/*.deb "$output"
    ls "$output"/*.deb
  else
    root=$PWD/build/arm64
  fi
  make_tarball
done
