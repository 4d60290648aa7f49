#include "inspect/clash/crashed_code.h"

#include "base/containers.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFramesJudged = 64;
constexpr std::size_t kNearFrames = 4;

}  // namespace

CrashedCode::CrashedCode(Code& code, std::span<const UnwoundFrame> frames) : code(code) {
  const Process& process = code.process();
  const auto add_own = [&](Address site) {
    const LoadedModule* module = process.module_at(site);
    if (module != nullptr && !module->is_loader() && !module->is_ours() &&
        !is_library_of(Component::kLibc, module->path) &&
        !is_library_of(Component::kCxxLibrary, module->path))
      own_sites.push_back(site);
  };
  for (const UnwoundFrame& frame : frames.first(std::min(frames.size(), kMaxFramesJudged))) {
    const Instruction* call = frame.interrupted ? nullptr : code.call_before(frame.pc());
    const auto callee = call != nullptr ? code.destination(*call) : std::nullopt;
    if (callee && !has_function(code.past_stubs(*callee))) add_own(code.past_stubs(*callee));
    sites.push_back(frame.site());
    add_own(frame.site());
    const LoadedModule* module = process.module_at(frame.site());
    const auto symbol = module != nullptr ? module->symbol_at(frame.site()) : std::nullopt;
    is_exiting = is_exiting || (symbol && lists_word("exit __cxa_finalize dlclose", symbol->name));
  }
}

bool CrashedCode::has_function(Address entry) const {
  const auto function = code.function_at(entry);
  const auto is_inside = [&](Address each) {
    return each == entry || (function && function->contains(each));
  };
  return any_of(sites, is_inside) || contains(own_sites, entry);
}

bool CrashedCode::has_module(const LoadedModule* module) const {
  return any_of(own_sites, [&](Address each) { return module->contains(each); });
}

std::optional<Address> CrashedCode::user_of(Range data) const {
  const LoadedModule* module = code.process().module_at(data.start);
  const auto reads_slot = [&](const Instruction* instruction) {
    if (instruction->transfers_control() && instruction->operands.front().is_immediate())
      instruction = code.stub_at(Address(instruction->operands.front().number));
    return instruction != nullptr &&
           data.contains(code.address_used_by(*instruction).value_or(Address()));
  };
  for (const Address site : std::span(own_sites).first(std::min(own_sites.size(), kNearFrames))) {
    if (module != nullptr && module->contains(site) && any_of(code.listing(site), reads_slot))
      return site;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
