// Classifies libraries and functions by their names, for when nothing else is known of them.
// A name matches by whole words: hashmap_insert does not hold "shm".
#pragma once

#include <cstdint>
#include <string_view>

namespace mpiwhy {

// What a library or a function is a part of.
enum class Component : std::uint8_t {
  kMpi,  // with its runtime and its transports
  kUcx,
  kSharedMemoryTransport,
  kKernelCopyTransport,  // has the kernel copy from another rank's memory
  kCuda,
  kNccl,
  kPythonInterpreter,
  kThreadStorageRelease,  // where glibc frees the TLS blocks of a thread that has ended
  kCxxTerminate,
};

// A name may be part of several components, or of none.
bool is_library_of(Component component, std::string_view path);
bool is_function_of(Component component, std::string_view function);

// Whether `words` stands in `name` with neither a letter before it nor after it.
bool has_words(std::string_view name, std::string_view words);

}  // namespace mpiwhy
