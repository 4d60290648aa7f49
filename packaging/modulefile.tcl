#%Module
# For Environment Modules and Lmod. It finds the installation from its own place, so both may move.
module-whatis "@PROJECT_DESCRIPTION@"

proc ModulesHelp {} {
  puts stderr "@PROJECT_DESCRIPTION@. See: man mpiwhy"
}

set prefix [file normalize [file dirname $ModulesCurrentModulefile]/../../..]
conflict mpiwhy
prepend-path PATH $prefix/bin
prepend-path MANPATH $prefix/share/man
