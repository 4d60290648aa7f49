// Reads Python objects. Each is checked by the name of its type, since a live process may have
// freed it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "inspect/python/layout.h"

namespace mpiwhy {

class PythonObjects {
 public:
  PythonObjects(Process& process, PythonLayout layout)
      : process_(process), memory_(process.memory()), layout_(layout) {}

  // Null if it cannot be read.
  Address field(Address object, std::uint64_t offset) {
    return memory_.pointer(object + offset).value_or(Address());
  }

  const std::string& type_name(Address object);
  std::optional<std::string> text(Address object);  // as UTF-8
  std::optional<std::string> bytes(Address object);
  Address item_of_dict(Address dict, std::string_view key);

  // "ValueError: bad shape".
  std::optional<std::string> exception_text(Address exception);

 private:
  Process& process_;
  Memory& memory_;
  PythonLayout layout_;
  std::map<Address, std::string> type_names_;
};

}  // namespace mpiwhy
