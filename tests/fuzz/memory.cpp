// Damages the very words that the walks over a real process's memory read.
#include <cstdlib>
#include <deque>
#include <map>

#include "inspect/inspect.h"
#include "job/local/core_search.h"
#include "target/core_file.h"
#include "targets.h"

namespace mpiwhy::fuzz {
namespace {

struct Change {
  std::uint32_t word;  // among those that the whole core had read
  std::uint32_t how;
  std::uint64_t value;
};

class DamagedCore final : public Target {
 public:
  explicit DamagedCore(const std::string& path) : core_(open_core(path, path)) {
    inspect(*this, images_, options_);
    is_learning_ = false;
    words_.assign(seen_.begin(), seen_.end());
  }

  const ProcessState& state() const override { return core_->state(); }

  std::size_t read(Address address, Buffer buffer) override {
    const Buffer bytes = buffer.first(core_->read(address, buffer));
    // The files' first pages have their own fuzzer, and a long read is a search.
    const bool is_walked =
        is_learning_ && buffer.size() == kPageSize && !as_text(bytes).starts_with(ELFMAG);
    for (std::uint64_t at = 0; is_walked && at + kWordSize <= bytes.size(); at += kWordSize) {
      if (const auto value = *load<std::uint64_t>(bytes, at); value != 0)
        seen_[address + at] = value;
    }
    for (auto each = changed_.lower_bound(address);
         each != changed_.end() && each->first + kWordSize <= address + bytes.size(); ++each)
      std::memcpy(bytes.data() + (each->first - address), &each->second, kWordSize);
    return bytes.size();
  }

  Snapshot read_with(std::string_view changes) {
    changed_.clear();
    for (std::size_t at = 0; const auto change = load<Change>(changes, at); at += sizeof(Change)) {
      const auto [where, old] = words_[change->word % words_.size()];
      const auto [elsewhere, other] = words_[change->value % words_.size()];
      const std::array<std::uint64_t, 7> ways = {change->value,
                                                 0,
                                                 UINT64_MAX,
                                                 old + static_cast<std::int8_t>(change->value),
                                                 other,
                                                 elsewhere.value(),
                                                 where.value() - change->value % 8 * kWordSize};
      changed_[where] = ways.at(change->how % ways.size());
    }
    return inspect(*this, images_, options_);
  }

 private:
  std::unique_ptr<Target> core_;
  ImageStore images_{"", {}};
  InspectOptions options_{.use_replica = false};
  bool is_learning_ = true;
  std::map<Address, std::uint64_t> seen_;
  std::vector<std::pair<Address, std::uint64_t>> words_;
  std::map<Address, std::uint64_t> changed_;
};

}  // namespace

void memory(std::string_view input) {
  static auto cores = [] {
    const char* folder = std::getenv("MPIWHY_FUZZ_CORES");
    std::deque<DamagedCore> opened;
    for (const std::string& path : cores_in(folder != nullptr ? folder : ".", 2))
      opened.emplace_back(path);
    if (opened.empty()) std::abort();
    return opened;
  }();
  if (input.empty()) return;
  report({{cores[static_cast<unsigned char>(input[0]) % cores.size()].read_with(input.substr(1))}});
}

}  // namespace mpiwhy::fuzz
