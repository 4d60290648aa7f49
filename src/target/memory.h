// Typed, cached reads of a target's own bytes. Every read can fail.
#pragma once

#include <cstdint>
#include <functional>
#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>

#include "target/target.h"

namespace mpiwhy {

// Lives for one stop of the process. Ignores a pointer's tag, as the processor does. Never touches
// a device's mapping, where a read has effects.
class Memory {
 public:
  explicit Memory(Target& target);

  const Architecture& architecture() const { return architecture_; }
  // The target's. kPageSize is only the smallest that there is, and the unit of this cache.
  std::uint64_t page_size() const { return page_size_; }

  const Mapping* mapping_at(Address address) const;
  // Without its tag, unless it is no pointer to anything even then.
  Address without_tag(Address pointer) const;

  // The stack that the kernel made for the first thread. Empty if it is not found.
  Range main_stack() const;

  // For when the target has been sampled again.
  void forget();
  // As Target's. Pointers to mappings are invalid afterwards.
  bool reread_mappings() {
    forget();
    return target_.reread_mappings();
  }

  // Returns the number of bytes read.
  std::size_t read_some(Address address, Buffer buffer);
  // The same, within one mapping and past the cache.
  std::size_t read_once(Address address, Buffer buffer);

  template <typename T>
  std::optional<T> read(Address address) {
    if (const auto near = load<T>(last_page_, address - last_start_)) return near;
    T value;
    if (read_some(address, buffer_of(value)) != sizeof(T)) return std::nullopt;
    return value;
  }
  std::optional<std::uint64_t> word(Address address) { return read<std::uint64_t>(address); }
  std::optional<Address> pointer(Address address) { return read<Address>(address); }

  // A longer string is cut at the limit.
  std::optional<std::string> string(Address address, std::size_t limit = 4096);

  // Visits the readable aligned words of a range, without filling the cache, until visit() is
  // false.
  using WordVisitor = std::function<bool(Address where, std::uint64_t value)>;
  void scan(Range range, const WordVisitor& visit);

 private:
  Bytes rest_of_page(Address address);
  bool may_touch(const Mapping* mapping) const;

  Target& target_;
  const Architecture& architecture_;
  std::uint64_t page_size_;
  std::pmr::monotonic_buffer_resource room_{16 * kPageSize};
  std::unordered_map<std::uint64_t, Bytes> pages_;
  Address last_start_;
  Bytes last_page_;
};

}  // namespace mpiwhy
