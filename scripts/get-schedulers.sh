#!/usr/bin/env bash
# Unpacks Grid Engine and an old Slurm from Debian's packages into build/matrix, where the cluster
# tests find them. Nothing is installed, so no daemon starts.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh
install_packages libdb5.3 libhwloc15 libjemalloc2 libmunge2 libtirpc3

# unpack FOLDER RELEASE PACKAGE...
unpack() (
  folder=$PWD/build/matrix/$1
  [[ ! -e $folder/.complete ]] || exit 0
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$folder" "$work"/{lists/partial,none}
  cd "$work"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  echo "deb $mirror $2 main" >sources.list
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none"
    -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work"
    -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download "${@:3}"
  for package in ./*.deb; do dpkg-deb --extract "$package" "$folder"; done
  # The packages' own scripts would make these links.
  for daemon in "$folder"/usr/sbin/*-wlm; do
    [[ ! -e $daemon ]] || ln -sf "${daemon##*/}" "${daemon%-wlm}"
  done
  touch "$folder/.complete"
)

unpack gridengine bookworm gridengine-{common,client,exec,master}
unpack slurm-20.11 bullseye slurm-client slurmd slurmctld slurm-wlm-basic-plugins
