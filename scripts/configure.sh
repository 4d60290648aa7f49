# shellcheck shell=bash
# How the scripts share the folder build/. They source this file.

# configure OPTION...: turns those MPIWHY_ options on. A new folder starts with the optional parts
# off, since each needs more packages. Its flags are test.sh's, so nothing is compiled twice.
configure() {
  local option options=()
  if [[ ! -e build/build.ninja ]]; then
    options=(-DMPIWHY_{LLDB_PLUGIN,SAMPLES,TESTS}"=OFF" -DMPIWHY_WERROR="${CI:+ON}")
  fi
  for option in "$@"; do options+=("-DMPIWHY_$option=ON"); done
  cmake --preset release "${options[@]}" >/dev/null
}
