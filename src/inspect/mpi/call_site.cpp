#include "inspect/mpi/call_site.h"

#include <algorithm>
#include <utility>

#include "base/containers.h"
#include "inspect/loader/built_in_mpi.h"
#include "inspect/python/inspect_python.h"
#include "known/names.h"
#include "known/runtimes.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kFinalizeName = "MPI_Finalize";

bool is_in_mpi(const LoadedModule* module) {
  if (module == nullptr) return false;
  struct PartOfMpi {
    bool is_so;
  };
  const auto decide = [&] {
    return PartOfMpi{is_library_of(Component::kMpi, module->path) ||
                     is_python_binding(module->path) ||
                     (module->exported(kMpiEntry) && find_built_in_mpi(*module) == nullptr)};
  };
  return (module->image != nullptr ? module->image->facts<PartOfMpi>(decide) : decide()).is_so;
}

// An exit handler is called through a pointer, and may leave no trace but where its jumps led.
std::optional<Address> finalize_leading_to(Code& code, const UnwoundFrame& frame) {
  const auto entry = code.process().module_at(frame.site())->exported("PMPI_Finalize");
  return entry && !code.jump_path(*entry, frame.site()).empty() ? entry : std::nullopt;
}

// Where MPI is part of the program, only a function's name tells that it is MPI's.
std::optional<EnteredCall> find_built_in_call(Code& code, std::span<const UnwoundFrame> frames,
                                              std::size_t index, const LoadedModule& program) {
  const BuiltInMpi& mpi = *find_built_in_mpi(program);
  if (mpi.recognized.empty()) {
    auto entered = find_entered_call(code, frames, index, is_mpi_function, true);
    // The program's own functions may have names like MPI's.
    if (entered && !mpi.symbols.contains(fmt::format("P{}", public_name(entered->name))))
      return std::nullopt;
    return entered;
  }
  const bool has_caller = index + 1 < frames.size() && !frames[index + 1].is_signal_return &&
                          !frames[index + 1].interrupted;
  const auto callee = has_caller ? called_address(code, frames[index + 1]) : std::nullopt;
  std::vector<Address> path =
      callee ? code.jump_path(*callee, frames[index].site()) : std::vector<Address>();
  if (const auto function = code.function_at(frames[index].site())) path.push_back(function->start);
  for (const Address entry : path) {
    const auto found = mpi.recognized.find(program.file_address(entry));
    if (found != mpi.recognized.end())
      return EnteredCall{
          found->second,
          {frames, index, entry, callee ? std::vector{*callee} : std::vector<Address>()}};
  }
  return std::nullopt;
}

// Fortran's pmpi_recv_, which also goes by mpi_recv_, or Open MPI's ompi_recv_f.
bool is_built_in_binding(const LoadedModule& program, Address site) {
  const auto symbol = program.symbol_at(site);
  const auto& symbols = find_built_in_mpi(program)->symbols;
  return symbol && (symbols.contains(fmt::format("p{}", symbol->name)) ||
                    (symbol->name.find("mpi_") == 1 && symbols.contains(symbol->name)));
}

bool is_int(char letter, const CallSite& site, const MpiAbi& abi) {
  using namespace parameter;
  if (letter == kCommunicator || letter == kWindow || letter == kGroup ||
      letter == kPeerCommunicator)
    return !abi.handles_are_pointers;
  if (letter == kCount) return !site.name.ends_with("_c");
  return letter != kSendBuffer && letter != kReceiveBuffer && letter != kRequests &&
         letter != kFile && letter != kStringTag;
}

}  // namespace

std::optional<CallSite> find_call_site(Code& code, std::span<const UnwoundFrame> frames) {
  std::size_t caller = frames.size();
  const LoadedModule* outer = nullptr;
  for (std::size_t index = frames.size(); index-- > 0;) {
    const LoadedModule* module = code.process().module_at(frames[index].site());
    // A binding, the recorder or the program may each have reached it by a tail call.
    const bool is_first = std::exchange(outer, module) != module;
    if (module != nullptr && find_built_in_mpi(*module) != nullptr) {
      if (auto entered = find_built_in_call(code, frames, index, *module)) {
        const std::string_view name = public_name(entered->name);
        return CallSite{name, signature_of(name), std::move(entered->call), caller};
      }
      if (!is_built_in_binding(*module, frames[index].site())) caller = index;
      continue;
    }
    if (!is_in_mpi(module)) {
      caller = index;
      continue;
    }
    if (auto entered = find_entered_call(code, frames, index, is_mpi_function, is_first)) {
      const std::string_view name = public_name(entered->name);
      return CallSite{name, signature_of(name), std::move(entered->call), caller};
    }
    // The recorder's hooks for CUDA jump to the same code as that for MPI_Finalize.
    if (!is_first || module->is_recorder()) continue;
    if (const auto entry = finalize_leading_to(code, frames[index]))
      return CallSite{
          kFinalizeName, signature_of(kFinalizeName), {frames, index, *entry, {}}, caller};
  }
  return std::nullopt;
}

Arguments::Arguments(Code& code, const CallSite& site, const MpiAbi& abi,
                     std::span<const std::uint64_t> recorded) {
  const std::string_view letters = site.signature.parameters;
  std::vector<Parameter> parameters;
  for (std::uint32_t index = 0; index < letters.size(); ++index) {
    const char letter = letters[index];
    // A probe has no request to read them from, and asks again and again with the same two.
    const bool is_constant = is_probe(site.name) && letter != parameter::kCommunicator;
    if (letter != '-') parameters.push_back({index, is_int(letter, site, abi), is_constant});
  }
  if (parameters.empty()) return;
  if (!recorded.empty()) {
    for (const Parameter& each : parameters) {
      const std::uint64_t word = recorded[each.index];
      values_[letters[each.index]] = each.is_int ? word & UINT32_MAX : word;
    }
    return;
  }
  const auto recovered = recover_arguments(code, site.call, parameters);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (recovered[i] && recovered[i]->exact)
      values_[letters[parameters[i].index]] = recovered[i]->value;
  }
}

std::optional<std::uint64_t> Arguments::word(char letter) const {
  const auto found = values_.find(letter);
  return found != values_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<int> Arguments::number(char letter) const {
  const auto value = word(letter);
  if (!value || *value > UINT32_MAX) return std::nullopt;
  return static_cast<int>(*value);
}

bool is_in_callback(const Process& process, const CallSite& site, std::size_t fault_depth) {
  if (site.caller >= site.call.frames.size()) return false;
  const LoadedModule* program = process.module_at(site.call.frames[site.caller].site());
  if (program == nullptr || is_c_library(program->soname())) return false;  // as under exit()
  if (find_built_in_mpi(*program) != nullptr) return false;  // its frames look like MPI's
  const auto frames = site.inner_frames().subspan(std::min(fault_depth, site.call.callee));
  return any_of(
      frames, [&](const UnwoundFrame& each) { return process.module_at(each.site()) == program; });
}

}  // namespace mpiwhy
