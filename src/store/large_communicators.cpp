#include "store/large_communicators.h"

#include <simdjson.h>

#include <nlohmann/json.hpp>

#include "store/difference.h"
#include "store/model_fields.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxMembersInPlace = 16;
constexpr const char* kNumberKey = "communicator";

}  // namespace

std::string LargeCommunicatorWriter::replace_in(Snapshot& process) {
  std::string lines;
  each_communicator(process, [&](CommunicatorPointer& each) {
    if (each->members.size() + each->remote.size() <= kMaxMembersInPlace) return;
    const auto [known, is_new] = stand_ins_.try_emplace(pool_.first_like(each));
    if (is_new) {
      const int number = static_cast<int>(stand_ins_.size());
      known->second = std::make_shared<const Communicator>(Communicator{.members = {-number}});
      difference::Json line;
      difference::write(line, {}, *each);
      line[kNumberKey] = number;
      lines += line.dump() + "\n";
    }
    each = known->second;
  });
  return lines;
}

bool LargeCommunicatorReader::take(const difference::Parsed& line, CommunicatorPool& pool) {
  if (line[kNumberKey].error()) return false;
  CommunicatorPointer communicator;
  difference::read(line, communicator);
  by_number_[line[kNumberKey].get_int64().value()] = pool.add(communicator);
  return true;
}

void LargeCommunicatorReader::restore_in(Snapshot& process) {
  each_communicator(process, [&](CommunicatorPointer& each) {
    if (each->members.size() != 1 || each->members.front() >= 0) return;
    each = by_number_[-std::int64_t{each->members.front()}];
    has_lost_some_ = has_lost_some_ || !each;
  });
}

}  // namespace mpiwhy
