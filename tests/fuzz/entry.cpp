// libFuzzer's entry. MPIWHY_FUZZER names the target.
#include <cstdint>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace mpiwhy;
  static const auto target = [] {
    const std::map<std::string_view, void (*)(std::string_view)> targets = {
        {"core", fuzz::core},        {"elf", fuzz::elf},       {"expression", fuzz::expression},
        {"log", fuzz::log},          {"memory", fuzz::memory}, {"protocol", fuzz::protocol},
        {"snapshot", fuzz::snapshot}};
    const char* name = std::getenv("MPIWHY_FUZZER");
    return targets.at(name != nullptr ? name : "");
  }();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
