#!/usr/bin/env bash
# package.sh [FOLDER]: makes a Debian package, and a tarball that needs no library of the system's,
# in FOLDER or build/packages. MPIWHY_BUILD names a build folder that is ready.
set -euo pipefail
output=$(realpath -m "${1:-$(dirname "$0")/../build/packages}")
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages dpkg-dev file
[[ -n ${MPIWHY_BUILD:-} ]] || scripts/build.sh
build=${MPIWHY_BUILD:-build}

mkdir -p "$output"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cpack --config "$build/CPackConfig.cmake" -B "$work" >/dev/null
mv "$work"/*.deb "$output"

name=$("$build/bin/mpiwhy" --version | tr ' ' -)-linux-x86_64
prefix=$work/$name
licences=$prefix/share/doc/mpiwhy/libraries
cmake --install "$build" --prefix "$prefix" --strip >/dev/null
mkdir "$prefix/runtime" "$licences"

# add_licence FILE: that of the package which the file comes from, and the version of its source.
add_licence() {
  local package
  package=$(dpkg-query --search "*/x86_64-linux-gnu/$(basename "$1")" | head -1 | cut -d: -f1)
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
  dpkg-query --show -f '${source:Package} ${source:Version}\n' "$package:amd64" >>"$work/sources"
}

# Each program goes behind the launcher, with all that it loads. NVML needs glibc's other parts.
for program in bin/mpiwhy libexec/mpiwhy/mpiwhy-nvml; do
  mv "$prefix/$program" "$prefix/runtime/$(basename "$program").real"
  cc -O2 -s -static packaging/launcher.c -o "$prefix/$program"
done
mapfile -t libraries < <(ldd "$prefix"/runtime/*.real | awk '$2 == "=>" { print $3 }' | sort -u)
for library in "${libraries[@]}" /lib/x86_64-linux-gnu/lib{dl.so.2,pthread.so.0,rt.so.1}; do
  cp "$library" "$prefix/runtime"
  add_licence "$library"
done
cp /lib64/ld-linux-x86-64.so.2 "$prefix/runtime/mpiwhy"
for archive in lib{re2,archive,zstd,lz4,iberty}.a; do add_licence "$archive"; done
sort -u "$work/sources" >"$licences/debian-sources"

tar --create --gzip --owner 0 --group 0 --file "$output/$name.tar.gz" --directory "$work" "$name"
ls "$output"/*.deb "$output/$name.tar.gz"
