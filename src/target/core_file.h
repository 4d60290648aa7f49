// An ELF core, from the kernel or from gcore. It is read on demand, never whole.
#pragma once

#include <memory>
#include <string>

#include "target/target.h"
#include "target/unpacker.h"

namespace mpiwhy {

// Throws if the file is no core of a known architecture, or is cut so short that its threads are
// lost. `source` is what reports call it.
std::unique_ptr<Target> open_core(const std::string& path, const std::string& source);
// For a core that comes through a pipe.
std::unique_ptr<Target> open_core(Unpacker& bytes, const std::string& source);

// Whether a file that was found in a folder is meant to be a core, even if it is damaged.
bool looks_like_core(const std::string& path);

}  // namespace mpiwhy
