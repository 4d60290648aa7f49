#include "inspect/mpi/call_site.h"

#include <algorithm>
#include <utility>

#include "base/containers.h"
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
                     is_python_binding(module->path) || module->exported(kMpiEntry)};
  };
  return (module->image != nullptr ? module->image->facts<PartOfMpi>(decide) : decide()).is_so;
}

// An exit handler is called through a pointer, and may leave no trace but where its jumps led.
std::optional<Address> finalize_leading_to(Code& code, const UnwoundFrame& frame) {
  const auto entry = code.process().module_at(frame.site())->exported("PMPI_Finalize");
  return entry && !code.jump_path(*entry, frame.site()).empty() ? entry : std::nullopt;
}

bool is_int(char letter, const CallSite& site, const MpiAbi& abi) {
  using namespace parameter;
  if (letter == kCommunicator || letter == kWindow) return !abi.handles_are_pointers;
  if (letter == kCount) return !site.name.ends_with("_c");
  return letter != kSendBuffer && letter != kReceiveBuffer && letter != kRequests &&
         letter != kFile;
}

}  // namespace

std::optional<CallSite> find_call_site(Code& code, std::span<const UnwoundFrame> frames) {
  std::size_t caller = frames.size();
  const LoadedModule* outer = nullptr;
  for (std::size_t index = frames.size(); index-- > 0;) {
    const LoadedModule* module = code.process().module_at(frames[index].site());
    // A binding, the recorder or the program may each have reached it by a tail call.
    const bool is_first = std::exchange(outer, module) != module;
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
    if (letters[index] != '-') parameters.push_back({index, is_int(letters[index], site, abi)});
  }
  if (parameters.empty()) return;
  if (!recorded.empty()) {
    for (const auto& [index, is_narrow] : parameters)
      values_[letters[index]] = is_narrow ? recorded[index] & UINT32_MAX : recorded[index];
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
  const auto frames = site.inner_frames().subspan(std::min(fault_depth, site.call.callee));
  return any_of(
      frames, [&](const UnwoundFrame& each) { return process.module_at(each.site()) == program; });
}

}  // namespace mpiwhy
