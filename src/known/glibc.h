// The files of glibc. Each has two names: "libc.so.6", and before glibc 2.34 also "libc-2.28.so".
#pragma once

#include <string_view>

namespace mpiwhy {

bool is_libc(std::string_view path);

// libc, or one of the libraries that glibc 2.34 took into it, such as libpthread and libdl.
bool is_part_of_glibc(std::string_view path);

}  // namespace mpiwhy
