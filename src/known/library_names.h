// Whose a library is, by its path. The preloaded libraries read these lists too.
#pragma once

#include "known/launchers.h"  // for WordList

namespace mpiwhy {

// These three hold the starts of file names.
inline constexpr WordList kMpiLibraries =
    "libmpi libmpich libmpichfort libmpichcxx libmpifort libmpicxx libopen-pal libopen-rte libpmi "
    "libpmix libmca libucp libucs libuct libucm libucc libfabric libpsm libinfinipath libibverbs "
    "librdmacm libhcoll libmpichf libpsmx libopen_mpi";
inline constexpr WordList kMpiBindings =
    "libmpi_mpifh libmpi_usempi libmpi_cxx libmpichf libmpichcxx libmpifort libmpicxx";
inline constexpr WordList kLanguageLibraries =
    "libc.so libc-2 libpthread ld-linux libstdc++ libc++ libgfortran libifcore";

// Whether a file is where a system, a site or a package manager installs software.
constexpr bool is_installed_path(std::string_view path) {
  constexpr WordList kRoots = "/usr/ /lib/ /lib64/ /opt/ /cvmfs/ /nix/ /gnu/ /sw/ /apps/";
  constexpr WordList kFolders =
      "/spack/ /spack-stage/ /easybuild/ /software/ /site-packages/ /dist-packages/ /envs/";
  return any_word(kRoots, [&](std::string_view each) { return path.starts_with(each); }) ||
         any_word(kFolders,
                  [&](std::string_view each) { return path.find(each) != std::string_view::npos; });
}

}  // namespace mpiwhy
