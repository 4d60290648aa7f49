#include "diagnose/allocator/mechanism.h"

#include <tuple>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/call_evidence.h"
#include "known/allocator_family.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

using Reason = Binding::Reason;

constexpr std::size_t kMaxRoutesShown = 3;

// One module's use of one function.
struct Route {
  ModuleIndex user;
  const Binding* binding;

  const FamilyFunction& function() const { return *family_function(binding->symbol); }
  bool is_direct() const { return binding->heap == binding->provider; }
};

class Explainer {
 public:
  Explainer(const Snapshot& process, const TwoHeaps& heaps)
      : process_(process),
        heaps_(heaps),
        giver_(module_name(process, heaps.giver)),
        taker_(module_name(process, heaps.taker)),
        gives_(routes_to(heaps.giver, true)),
        takes_(routes_to(heaps.declined_by.value_or(heaps.taker), false)) {}

  Mechanism run() const {
    if (auto found = by_namespace()) return *found;
    if (auto found = by_loader()) return *found;
    if (auto found = by_deep_bind()) return *found;
    if (auto found = by_private_copy()) return *found;
    if (auto found = by_declining()) return *found;
    if (auto found = by_late_load()) return *found;
    if (auto found = by_operators()) return *found;
    return by_missing_functions();
  }

 private:
  const Module& module(ModuleIndex index) const { return process_.modules.at(index); }

  bool has_own_names(ModuleIndex heap) const {
    return module(heap).allocator && module(heap).allocator->own_free;
  }

  // The likeliest first: the caller's own, then those that have been bound.
  std::vector<Route> routes_to(ModuleIndex heap, bool giving) const {
    std::vector<Route> routes;
    for (ModuleIndex user = 0; user < process_.modules.size(); ++user) {
      for (const Binding& binding : module(user).bindings) {
        const Route route{user, &binding};
        const bool fits =
            giving ? route.function().gives_pointer() : route.function().takes_pointer();
        if (fits && binding.heap == heap) routes.push_back(route);
      }
    }
    sort_by(routes, [&](const Route& route) {
      return std::tuple(route.user != heaps_.caller, route.binding->basis != Binding::Basis::kRead,
                        !giving && route.function().is_operator() != heaps_.freed_by_operator,
                        route.user == heap, module(route.user).is_system_runtime(),
                        !module(route.user).is_glibc());
    });
    return routes;
  }

  std::string line(const Route& route) const {
    return fmt::format("for {}, {}{}", module_name(process_, route.user),
                       binding_evidence(process_, *route.binding),
                       route.binding->basis == Binding::Basis::kUnbound ? " (not called yet)" : "");
  }

  // A line of evidence for the freeing side and one for the allocating side. A null route means the
  // likeliest one, if there is any.
  std::vector<std::string> both_sides(const Route* give = nullptr,
                                      const Route* take = nullptr) const {
    if (give == nullptr && !gives_.empty()) give = &gives_.front();
    if (take == nullptr && !takes_.empty()) take = &takes_.front();
    std::vector<std::string> lines;
    if (take != nullptr) lines.push_back(line(*take));
    if (give != nullptr) lines.push_back(line(*give));
    return lines;
  }

  // How to take an allocator out of the process, going by how it got in.
  std::string remove(ModuleIndex heap) const {
    const auto leads_there = [&](const Route& each) { return each.binding->heap == heap; };
    const Route* route = find_first(heap == heaps_.taker ? takes_ : gives_, leads_there);
    // A preloaded proxy, such as TBB's, loads the library that has the heap.
    const bool is_front =
        route != nullptr && !module(heap).preloaded && module(route->binding->provider).preloaded;
    const ModuleIndex library = is_front ? route->binding->provider : heap;
    const std::string name = module_name(process_, library);
    if (module(library).is_program) return fmt::format("Relink {} without its own malloc.", name);
    if (!module(library).preloaded) {
      return fmt::format(
          "Link the program without {}, or with -lc ahead of it, so that libc's malloc wins.",
          name);
    }
    if (route != nullptr && route->binding->reason == Reason::kSystemPreload) {
      return fmt::format("Have {} taken out of /etc/ld.so.preload, or out of ld.so's --preload.",
                         name);
    }
    return fmt::format("Take {} out of LD_PRELOAD for this program (it is now {}).", name,
                       process_.preload.value_or("unknown"));
  }

  // The one of the two allocators that replaces libc's.
  ModuleIndex intruder() const {
    return module(heaps_.taker).is_glibc() ? heaps_.giver : heaps_.taker;
  }

  std::vector<std::string> complete_or_remove(const std::string& missing) const {
    std::vector<std::string> fix = {remove(intruder())};
    const auto& identity = module(intruder()).allocator;
    const std::string_view advice =
        identity && identity->name ? advice_on_clash(*identity->name, "") : "";
    if (!advice.empty()) fix.emplace_back(advice);
    fix.push_back(fmt::format("Or ask the makers of {} for a build that also defines {}.",
                              module_name(process_, intruder()), missing));
    return fix;
  }

  std::optional<Mechanism> by_namespace() const {
    if (!module(heaps_.giver).in_other_namespace && !module(heaps_.taker).in_other_namespace) {
      return std::nullopt;
    }
    Mechanism found{"dlmopen loaded a second copy of the allocator", both_sides()};
    found.evidence.emplace_back("each dlmopen namespace has its own libc, and so its own heap");
    found.fix = {"Open the library with dlopen, not dlmopen, so that it shares the program's libc.",
                 "Or free each block in the namespace that allocated it, through a function of "
                 "that library."};
    return found;
  }

  std::optional<Mechanism> by_loader() const {
    const Route* route = find_first(gives_, [&](const Route& each) {
      return module(each.user).is_loader && each.binding->symbol.ends_with("memalign");
    });
    if (route == nullptr) return std::nullopt;
    // With no freed block to look at, this applies only if the loader's is the likeliest route.
    if (heaps_.caller ? !heaps_.is_tls_block : route != &gives_.front()) return std::nullopt;
    const std::string& symbol = route->binding->symbol;
    Mechanism found{
        fmt::format("ld.so allocates TLS blocks with {}, which {} does not define", symbol, taker_),
        both_sides(route), complete_or_remove(symbol)};
    found.evidence.emplace_back(
        "glibc frees an ended thread's TLS blocks when it reuses or drops its stack");
    return found;
  }

  std::optional<Mechanism> by_deep_bind() const {
    const auto is_deep = [](const Route& each) {
      return each.binding->reason == Reason::kDeepBind;
    };
    const Route* give = find_first(gives_, is_deep);
    const Route* take = find_first(takes_, is_deep);
    if (give == nullptr && take == nullptr) return std::nullopt;
    const std::string plugin = module_name(process_, (give != nullptr ? give : take)->user);
    return Mechanism{
        fmt::format("{} was opened with RTLD_DEEPBIND, so it does not use the program's allocator",
                    plugin),
        both_sides(give, take),
        {fmt::format("Open {} without RTLD_DEEPBIND (in Python, see sys.setdlopenflags).", plugin),
         "Or leave the process one allocator. " + remove(intruder())}};
  }

  std::optional<Mechanism> by_private_copy() const {
    const auto is_private = [&](ModuleIndex heap, const std::vector<Route>& routes) {
      return !module(heap).is_glibc() && all_of(routes, [&](const Route& each) {
        // A library that wants a symbol version of reallocarray that libc lacks gets this one.
        const bool is_bystander = each.binding->symbol == "reallocarray" &&
                                  each.user != heaps_.caller && has_own_names(heap);
        return is_bystander || (each.user == heap && !module(heap).is_program);
      });
    };
    const bool giver_is_private = is_private(heaps_.giver, gives_);
    if (!giver_is_private && !is_private(heaps_.taker, takes_)) return std::nullopt;
    const std::string& name = giver_is_private ? giver_ : taker_;
    const ModuleIndex heap = giver_is_private ? heaps_.giver : heaps_.taker;
    if (giver_is_private && module(heap).is_python) return by_python();
    if (has_own_names(heap)) return by_own_names(giver_is_private);
    Mechanism found{
        fmt::format("{} has an allocator of its own, beside the program's malloc", name),
        both_sides()};
    found.evidence.push_back(fmt::format("no other module's malloc or free leads to {}", name));
    found.fix = {
        giver_is_private
            ? fmt::format("Free or resize the block only with the functions of {}.", name)
            : fmt::format("Do not hand {} memory to free that it did not allocate itself.", name),
        fmt::format(
            "Or, if the allocator is linked into {}, rebuild it to use the program's malloc.",
            name)};
    return found;
  }

  Mechanism by_python() const {
    return {
        "Python has an allocator of its own for small objects and buffers",
        both_sides(),
        {"If the memory belongs to a Python object, such as a ctypes array or bytes, do not free "
         "it: give the library a copy from malloc.",
         "If it is from PyMem_Malloc or PyObject_Malloc, use PyMem_Free or PyObject_Free."}};
  }

  // The allocator exports its own API, but no module gets malloc from it.
  Mechanism by_own_names(bool it_gives) const {
    const ModuleIndex heap = it_gives ? heaps_.giver : heaps_.taker;
    const std::string& name = it_gives ? giver_ : taker_;
    const std::string& own_free = *module(heap).allocator->own_free;
    Mechanism found{
        fmt::format("{} is used beside the program's malloc, not in its place", name),
        {},
        {it_gives ? fmt::format("Free the blocks of {} with its own functions, such as {}.", name,
                                own_free)
                  : fmt::format("Give {}() and its like only blocks that came from {}.", own_free,
                                name)}};
    const std::vector<Route>& usual = it_gives ? takes_ : gives_;
    if (!usual.empty()) found.evidence.push_back(line(usual.front()));
    found.evidence.push_back(
        fmt::format("no other module's slot for malloc or free leads to {}", name));
    add_who_links(heap, found);
    if (!module(heap).defines.empty())
      found.fix.push_back(
          fmt::format("Or put {} in LD_PRELOAD, so that it serves every module.", name));
    return found;
  }

  void add_who_links(ModuleIndex library, Mechanism& found) const {
    const std::vector<std::string>& users = module(library).needed_by;
    if (users.empty()) return;
    found.evidence.push_back(fmt::format("{} {} linked with {}", list_in_words(users),
                                         users.size() == 1 ? "is" : "are",
                                         module_name(process_, library)));
  }

  std::optional<Mechanism> by_declining() const {
    if (!heaps_.declined_by) return std::nullopt;
    const std::string first = module_name(process_, *heaps_.declined_by);
    return Mechanism{fmt::format("{} passes on the blocks that are not its own", first),
                     both_sides(),
                     {fmt::format("Give the block back through {}'s own release function.", giver_),
                      "Or leave the process one allocator. " + remove(heaps_.giver)}};
  }

  // The library that exports malloc for the heap: the heap's own, or a proxy such as TBB's.
  std::optional<ModuleIndex> replacer_for(ModuleIndex heap) const {
    if (!module(heap).defines.empty()) return heap;
    for (const Module& user : process_.modules) {
      const Binding* binding = find_first(user.bindings, [&](const Binding& each) {
        return each.heap == heap && !module(each.provider).defines.empty();
      });
      if (binding != nullptr) return binding->provider;
    }
    return std::nullopt;
  }

  bool defines(std::optional<ModuleIndex> library, const Route& route) const {
    return library && contains(module(*library).defines, route.binding->symbol);
  }

  // The allocator defines the functions, but libc's come first in the search order.
  std::optional<Mechanism> by_late_load() const {
    const bool libc_takes = module(heaps_.taker).is_glibc();
    const auto library = replacer_for(intruder());
    const Route* lost = find_first(libc_takes ? takes_ : gives_, [&](const Route& each) {
      return defines(library, each) && module(each.binding->provider).is_glibc();
    });
    if (lost == nullptr || module(*library).preloaded) return std::nullopt;
    const std::string name = module_name(process_, *library);
    Mechanism found{
        fmt::format("{} was loaded after libc, so it serves only some of the calls", name),
        both_sides(),
        {fmt::format("Put {} in LD_PRELOAD, so that it serves every module.", name),
         fmt::format("Or relink whatever brings {} in without it.", name)}};
    if (has_own_names(intruder())) {
      found.fix.push_back(
          fmt::format("If the code calls {} by its own names, pair those: its blocks go to {}(), "
                      "and no others do.",
                      name, *module(intruder()).allocator->own_free));
    }
    found.evidence.push_back(fmt::format("{} defines {} too, but {} finds {} first", name,
                                         lost->function().name(), module_name(process_, lost->user),
                                         module_name(process_, lost->binding->provider)));
    add_who_links(*library, found);
    if (libc_takes && takes_.front().function().is_operator() &&
        !defines(library, takes_.front())) {
      found.evidence.push_back(fmt::format("{} does not define this form of {} ({})", name,
                                           takes_.front().function().name(),
                                           takes_.front().binding->symbol));
    }
    return found;
  }

  std::optional<Mechanism> by_operators() const {
    const auto is_own_operator = [](const Route& each) {
      return each.function().is_operator() && each.is_direct();
    };
    const auto is_malloc = [](const Route& each) { return each.binding->symbol == "malloc"; };
    const bool by_new = !gives_.empty() && is_own_operator(gives_.front());
    const bool by_delete =
        !takes_.empty() && is_own_operator(takes_.front()) && any_of(gives_, is_malloc);
    const Route* route = by_delete ? &takes_.front() : by_new ? &gives_.front() : nullptr;
    if (route == nullptr) return std::nullopt;
    const std::string operators = module_name(process_, route->binding->provider);
    const std::string other = by_delete        ? "malloc"
                              : takes_.empty() ? "free"
                                               : takes_.front().function().name();
    return Mechanism{
        fmt::format("{} and {} come from different libraries", route->function().name(), other),
        both_sides(),
        {"Release memory from new with delete, and memory from malloc with free.",
         fmt::format(
             "Without a rebuild, let one library provide both: put {} first in LD_PRELOAD if it "
             "also defines malloc and free, or else leave it out.",
             operators)}};
  }

  Mechanism by_missing_functions() const {
    // The functions that the replacement lacks fall through to the other allocator.
    const bool frees_slip = module(heaps_.taker).is_glibc() && !module(heaps_.giver).is_glibc();
    std::vector<std::string> missing;
    std::vector<std::string> lines;
    const auto library = replacer_for(frees_slip ? heaps_.giver : heaps_.taker);
    for (const Route& route : frees_slip ? takes_ : gives_) {
      if (defines(library, route)) continue;
      if (!route.is_direct() && route.function().is_operator()) {
        if (route.user == heaps_.caller) add_once(lines, line(route));
      } else if (!contains(missing, route.function().name()) && missing.size() < kMaxRoutesShown &&
                 (missing.empty() || route.binding->basis == Binding::Basis::kRead)) {
        missing.push_back(route.function().name());
        lines.push_back(line(route));
      }
    }
    const std::string usual = frees_slip ? giver_ : taker_;
    if (missing.empty()) {
      return {fmt::format("something called {} of {} directly", frees_slip ? "free" : "malloc",
                          frees_slip ? taker_ : giver_),
              both_sides(),
              {remove(intruder()),
               "Or find the code that gets that function from one library, through dlsym or "
               "ctypes, or that has since been unloaded."}};
    }
    const std::vector<Route>& others = frees_slip ? gives_ : takes_;
    if (!others.empty()) lines.insert(lines.begin(), line(others.front()));
    const std::string names = list_in_words(missing);
    return {fmt::format("{} replaces the malloc family, but not {}", usual, names), lines,
            complete_or_remove(names)};
  }

  const Snapshot& process_;
  const TwoHeaps& heaps_;
  std::string giver_;
  std::string taker_;
  std::vector<Route> gives_;
  std::vector<Route> takes_;
};

}  // namespace

Mechanism explain(const Snapshot& process, const TwoHeaps& heaps) {
  return Explainer(process, heaps).run();
}

}  // namespace mpiwhy
