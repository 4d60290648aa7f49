# shellcheck shell=bash
# The Debian 12 packages that the project needs, and a function that installs the missing ones.
# The other scripts source this file.

# shellcheck disable=SC2034
{
  LIBRARY_PACKAGES=(
    libfmt-dev libcli11-dev nlohmann-json3-dev libdw-dev libelf-dev libzydis-dev libseccomp-dev
    libiberty-dev libre2-dev libarchive-dev libzstd-dev liblz4-dev zlib1g-dev liblzma-dev libbz2-dev
    libsimdjson-dev libcapstone-dev
  )
  ENGINE_PACKAGES=(g++ cmake ninja-build ccache "${LIBRARY_PACKAGES[@]}")
  DEMO_PACKAGES=("${ENGINE_PACKAGES[@]}" pkgconf gdb openmpi-bin libopenmpi-dev)
  BUILD_PACKAGES=("${DEMO_PACKAGES[@]}" liblldb-19-dev lldb-19)
  UNIT_TEST_PACKAGES=(libgtest-dev libgmock-dev)
  TEST_PACKAGES=(
    "${UNIT_TEST_PACKAGES[@]}" mpich libmpich-dev elfutils python3 python3-mpi4py python3-jsonschema
    python3-filelock libjemalloc2 libjemalloc-dev libtcmalloc-minimal4 libgoogle-perftools-dev
    libmimalloc2.0 libtbbmalloc2
    gfortran musl-tools valgrind clang libomp-14-dev gromacs lammps python3-torch
    slurmctld slurmd slurm-client munge iproute2 openssh-server openssh-client pdsh procps
    zstd lz4 xz-utils bzip2 libdebuginfod1 dpkg-dev file man-db
  )
  CROSS_PACKAGES=(g++-aarch64-linux-gnu gfortran-aarch64-linux-gnu pkgconf)
  ARM_TEST_PACKAGES=(qemu-system-arm gdb-multiarch cpio)
  # These are arm64's, and are only unpacked: see arm-root.sh.
  ARM_ROOT_PACKAGES=(
    "${LIBRARY_PACKAGES[@]}" linux-image-arm64 busybox-static util-linux bash dash coreutils grep sed mawk mount
    procps libc-bin libc6-dev libstdc++-12-dev gdb lldb-19 liblldb-19-dev python3 python3-mpi4py
    python3-jsonschema gfortran openmpi-bin libopenmpi-dev mpich libmpich-dev libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0
    libtbbmalloc2 libjemalloc-dev libgoogle-perftools-dev libomp5-14 g++ elfutils binutils findutils tar gzip
    "${UNIT_TEST_PACKAGES[@]}"
  )
  LINT_PACKAGES=(git clang-format clang-22 clang-tidy-22 flake8 mypy shellcheck)
  BENCH_PACKAGES=(hyperfine time elfutils mpich libmpich-dev)
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian. Going on as if the equivalents of these were installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  local as_root=()
  if ((EUID != 0)); then
    # A password is asked for only on a terminal, and only of someone who may use sudo.
    if sudo -n true 2>/dev/null || { [[ -t 0 && " $(id -nG) " == *" sudo "* ]] && sudo -v; }; then
      as_root=(sudo)
    else
      echo "Some packages are missing, and installing them needs root. Ask an administrator to run:" >&2
      echo "  apt-get install --no-install-recommends ${missing[*]}" >&2
      return 1
    fi
  fi
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# from_debian FOLDER RELEASE PACKAGES...: unpacks a Debian release's packages there, unless they are
# there. Those after --with-needs come with all that they need. Nothing is installed.
# DEBIAN_ARCHITECTURE names another architecture than this machine's. FOLDER/.packages gets a file
# for each package, with its source and then its files.
from_debian() {
  local folder=$PWD/$1 mirror package alone=() with_needs
  local architecture=${DEBIAN_ARCHITECTURE:-$(dpkg --print-architecture)}
  [[ ! -e $folder/.complete ]] || return 0
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/.packages"
  touch "$folder/apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" \
    >"$folder/apt/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State=$folder/apt" -o "Dir::State::Status=$folder/apt/status" -o "Dir::Cache=$folder/apt"
    -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)"
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
  "${apt[@]}" update
  shift 2
  while (($# > 0)) && [[ $1 != --with-needs ]]; do alone+=("$1") && shift; done
  with_needs=("${@:2}")
  ((${#alone[@]} == 0)) || (cd "$folder/apt/archives" && "${apt[@]}" download "${alone[@]}")
  ((${#with_needs[@]} == 0)) ||
    "${apt[@]}" install --download-only --no-install-recommends "${with_needs[@]}"
  for package in "$folder"/apt/archives/*.deb; do
    {
      # shellcheck disable=SC2016
      dpkg-deb --show --showformat '${source:Package} ${source:Version}\n' "$package"
      dpkg-deb --fsys-tarfile "$package" | tar --extract --verbose --keep-directory-symlink --directory "$folder"
    } >"$folder/.packages/$(dpkg-deb --field "$package" Package)"
  done
  rm -r "$folder/apt"
  touch "$folder/.complete"
}

# from_conda_forge FOLDER ARGUMENTS...: makes that environment, unless it is there.
from_conda_forge() {
  local folder=$PWD/$1 tool
  [[ ! -e $folder/.complete ]] || return 0
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    "$tool" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
      "${@:2}" >/dev/null && touch "$folder/.complete"
    return
  done
  echo "$1 comes from conda-forge, and needs micromamba, mamba or conda." >&2
  return 1
}
