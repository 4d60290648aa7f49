# The commands for the samples that CMake's own compilers do not build.
set(gfortran gfortran)
set(mpif90.openmpi mpif90.openmpi)
set(mpif90.mpich mpif90.mpich)
set(gcc gcc)
set(clang clang)
set(open_mp_compilers gcc clang)

# Debian 12 does not sign them by itself, as newer distributions do.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(sign_return_addresses -mbranch-protection=standard)
endif()

# MPI's wrappers cannot run here, so these are the flags that they would add.
if(CMAKE_CROSSCOMPILING)
  set(libraries ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
  set(gcc ${CMAKE_C_COMPILER} --sysroot=${CMAKE_SYSROOT})
  set(open_mp_compilers gcc)
  set(gfortran aarch64-linux-gnu-gfortran --sysroot=${CMAKE_SYSROOT} -Wl,--no-as-needed)
  set(mpif90.openmpi ${gfortran} -I${libraries}/openmpi/include -I${libraries}/fortran/gfortran-mod-15/openmpi
      -L${libraries}/openmpi/lib -lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh -lmpi)
  set(mpif90.mpich ${gfortran} -I${CMAKE_SYSROOT}/usr/include/aarch64-linux-gnu/mpich -lmpichfort -lmpich)
endif()
