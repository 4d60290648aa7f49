// The dynamic loader's own records: in what order each module looks up its symbols.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "process/process.h"
#include "snapshot/module.h"

namespace mpiwhy {

struct Definition {
  ModuleIndex module = 0;
  Address address;
};

struct Link {
  enum class Preload { kNo, kByVariable, kByOtherMeans };

  std::string name;  // as it was given to the loader
  bool in_other_namespace = false;
  bool deep_bound = false;
  Preload preload = Preload::kNo;
  std::vector<Address> scopes;  // the lists that it searches, in order; empty if unknown
};

class LinkMap {
 public:
  LinkMap(Process& process, const std::optional<std::string>& preload_variable);

  // False if the program is dynamic but the loader's records are lost.
  bool is_known() const { return known_; }
  std::optional<ModuleIndex> program() const { return program_; }
  const Link& link(ModuleIndex module) const { return links_.at(module); }

  // What the loader would bind the name to in this module. Nothing if no module defines it, or if a
  // module that is searched earlier cannot be read.
  std::optional<Definition> look_up(ModuleIndex from, std::string_view name,
                                    std::string_view version = {}) const;

  // The module that a DT_NEEDED entry of `from` was satisfied by.
  std::optional<ModuleIndex> find_needed(ModuleIndex from, std::string_view name) const;

 private:
  struct Search {
    std::optional<Definition> found;
    bool is_blocked = false;  // by a module that cannot be read
  };

  Search search(Address scope, bool is_other_namespace, std::string_view name,
                std::string_view version) const;
  std::optional<Address> find_rendezvous();
  void read_namespace(Address first_entry, bool is_base);
  void read_scopes();
  std::vector<Address> read_scope_list(Address list);
  void mark_preloads(const std::optional<std::string>& preload_variable);

  Process& process_;
  bool known_ = false;
  std::optional<ModuleIndex> program_;
  std::vector<Link> links_;
  std::vector<ModuleIndex> load_order_;                     // of the base namespace
  std::unordered_map<std::uint64_t, ModuleIndex> entries_;  // by the address of their link_map
  std::map<Address, std::vector<std::optional<ModuleIndex>>> scopes_;
  mutable std::map<std::tuple<Address, bool, std::string, std::string>, Search> searches_;
};

}  // namespace mpiwhy
