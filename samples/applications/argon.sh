#!/usr/bin/env bash
# Makes argon.tpr in the working folder: 1,000 argon atoms, for gmx_mpi mdrun -s argon.tpr
set -euo pipefail

awk 'BEGIN {
  print "argon\n1000"
  for (i = 0; i < 1000; ++i) {
    printf "%5dAR      AR%5d%8.3f%8.3f%8.3f\n", i + 1, i + 1,
      i % 10 * 0.4, int(i / 10) % 10 * 0.4, int(i / 100) * 0.4
  }
  print "4.0 4.0 4.0"
}' >argon.gro
printf '%s\n' '[ defaults ]' '1 2' '[ atomtypes ]' 'AR 39.948 0 A 0.34 0.99' '[ moleculetype ]' \
  'AR 1' '[ atoms ]' '1 AR 1 AR AR 1' '[ system ]' argon '[ molecules ]' 'AR 1000' >argon.top
printf '%s\n' 'nsteps = -1' 'dt = 0.005' 'gen-vel = yes' 'gen-temp = 120' 'nstlog = 0' \
  'nstenergy = 0' >argon.mdp
gmx -quiet grompp -f argon.mdp -c argon.gro -p argon.top -o argon.tpr
