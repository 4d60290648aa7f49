#!/usr/bin/env bash
# Puts a real glibc 2.17 into build/glibc-2.17, for the tests. Without it they skip those cases.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/glibc-2.17
[[ ! -e $folder/x86_64-conda-linux-gnu/sysroot/lib64/libc-2.17.so ]] || exit 0

for tool in micromamba mamba conda; do
  if command -v "$tool" >/dev/null; then
    exec "$tool" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
      sysroot_linux-64=2.17
  fi
done
echo "glibc 2.17 comes from conda-forge, and needs micromamba, mamba or conda." >&2
exit 1
