#include "inspect/threads/entered_call.h"

namespace mpiwhy {

std::optional<EnteredCall> find_entered_call(Code& code, std::span<const UnwoundFrame> frames,
                                             std::size_t index, NameTest wanted,
                                             bool through_tail_calls) {
  const bool has_caller = index + 1 < frames.size() && !frames[index + 1].is_signal_return &&
                          !frames[index + 1].interrupted;
  const auto callee = has_caller ? called_address(code, frames[index + 1]) : std::nullopt;
  const auto named = [&](Address address) -> std::optional<EnteredCall> {
    const LoadedModule* module = code.process().module_at(address);
    const auto symbol = module != nullptr ? module->symbol_at(address) : std::nullopt;
    if (!symbol || !wanted(symbol->name)) return std::nullopt;
    EnteredCall entered{symbol->name, {frames, index, module->place(symbol->address), {}}};
    if (callee) entered.call.called = {*callee};
    return entered;
  };
  auto entered = callee ? named(code.past_stubs(*callee)) : std::nullopt;
  if (entered) return entered;
  if (callee && through_tail_calls) {
    for (const Address function : code.jump_path(*callee, frames[index].site())) {
      if (auto on_the_way = named(function)) return on_the_way;
    }
  }
  return named(frames[index].site());
}

}  // namespace mpiwhy
