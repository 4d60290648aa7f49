#include "process/trace_path.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxKeysPerJoin = 6;

}  // namespace

std::optional<ValueSource> source_of(const TracePath& path) {
  const auto [term, exact] = path.state.solve(path.goal);
  if (term.is_constant())
    return ValueSource{ValueSource::Kind::kValue, term.offset, exact && path.exact};
  for (auto [result, source] : path.results) {
    const Term made = path.state.find(result);
    if (made.symbol != term.symbol) continue;
    source.value = term.offset - made.offset;
    return source;
  }
  return std::nullopt;
}

bool goes_on_from_join(TraceSearch& search, TracePath& path, const ReverseState::Needs& needs) {
  std::vector<Address> place = {path.at, Address(path.frame)};
  for (const EnteredCallee& each : path.callees) place.push_back(each.call->address);
  auto& joins = search.joins[place];
  if (joins.size() == kMaxKeysPerJoin && !joins.contains(needs.key)) {
    search.give_up(path);
    return false;
  }
  auto [known, is_new] = joins.try_emplace(needs.key);
  TraceJoin& join = known->second;
  bool differs = is_new;
  path.state.forget_constant_lanes();
  for (Register i = 0; i < path.state.architecture().general_count(); ++i) {
    const Term held = path.state.get(i);
    const auto value = held.is_constant() ? std::optional(held.offset) : std::nullopt;
    if (is_new) join.registers[i] = value;
    if (join.registers[i] == value) continue;
    differs = differs || join.registers[i].has_value();
    join.registers[i].reset();
    if (value) path.state.forget(i);
  }
  for (const Address writer : path.writers) differs = join.writers.insert(writer).second || differs;
  return differs;
}

void undo_run(TraceSearch& search, TracePath path, const Instruction* last, bool moved) {
  for (const Instruction* each = last;;) {
    if (!path.state.undo(*each, moved)) return;
    const auto writes = [](const Operand& operand) {
      return operand.is_memory() && operand.written;
    };
    if (find_first(each->operands, writes) != nullptr) path.writers.insert(each->address);
    path.at = each->address;
    const auto before = path.graph->predecessors(path.at);
    if (++path.length > kMaxPathLength || before.size() != 1 || path.graph->is_entry(path.at))
      break;
    each = before.front();
    if (each->operation == Opcode::kCall || each->operation == Opcode::kConditionalMove) break;
  }
  search.work.push_back(std::move(path));
}

}  // namespace mpiwhy
