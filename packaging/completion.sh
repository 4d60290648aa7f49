# shellcheck shell=bash
# Completion for mpiwhy. The commands and options come from its own help.

_mpiwhy() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=""
  # What follows "--", gdb or lldb is another program's, and gets file names.
  [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" -- "* ]] || return 0
  [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]} != *db ]] || return 0
  if [[ $before == -p || $before == --pid ]]; then
    choices=$(pgrep -u "$UID" '^(mpirun|mpiexec|orterun|prterun|srun)')
  elif [[ $before == --job ]]; then
    choices=$(squeue --me --noheader --states R --format %i 2>/dev/null)
  elif [[ $word == -* ]]; then
    choices=$("$1" --help | sed -n 's/^  \(-.,\)\?\(--[a-z-]*\).*/\2/p')
  elif ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
  # A core is often named "core", which must not lose against "check" and "cuda".
  if ((COMP_CWORD == 1 && ${#COMPREPLY[@]} > 0)); then
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
  fi
}

complete -o default -F _mpiwhy mpiwhy
