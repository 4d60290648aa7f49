#include "inspect/cuda/visible_devices.h"

#include <algorithm>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

std::string why_numbers_are_unknown(const Environment& environment, const std::vector<Gpu>& gpus) {
  const auto differs = [&](const Gpu& each) { return each.model != gpus.front().model; };
  if (find_first(gpus, [](const Gpu& each) { return each.is_instance(); }) != nullptr)
    return "a GPU is divided by MIG";
  if (variable(environment, "CUDA_DEVICE_ORDER") != "PCI_BUS_ID" && any_of(gpus, differs))
    return "the GPUs differ, and the driver counts the fastest first";
  return "";
}

const Gpu* only_one_with_prefix(const std::vector<Gpu>& gpus, std::string_view prefix) {
  const auto fits = [&](const Gpu& each) { return each.uuid && each.uuid->starts_with(prefix); };
  return std::count_if(gpus.begin(), gpus.end(), fits) == 1 ? find_first(gpus, fits) : nullptr;
}

// The driver reads a number as strtol does: "1gpu" and "1 0" are 1.
std::optional<int> leading_number(std::string_view entry) {
  const std::size_t signs = entry.starts_with('+') || entry.starts_with('-') ? 1 : 0;
  entry = entry.substr(0, entry.find_first_not_of("0123456789", signs));
  return parse_int(entry.substr(entry.starts_with('+') ? 1 : 0));
}

bool is_uuid(std::string_view entry) {
  return entry.starts_with("GPU-") || entry.starts_with("MIG-");
}

}  // namespace

std::optional<std::string> visible_devices_in(const Environment& environment) {
  const auto found = environment.find("CUDA_VISIBLE_DEVICES");
  return found != environment.end() ? std::optional(found->second) : std::nullopt;
}

Known<std::vector<Gpu>> resolve_visible_devices(const Environment& environment,
                                                const std::vector<Gpu>& gpus,
                                                std::string numbers_unknown_because) {
  const auto value = visible_devices_in(environment);
  std::vector<Gpu> visible;
  if (value && value->empty()) return visible;
  if (gpus.empty()) return Unknown{"the node's GPUs are not known"};
  if (numbers_unknown_because.empty())
    numbers_unknown_because = why_numbers_are_unknown(environment, gpus);
  if (!value && !numbers_unknown_because.empty()) return Unknown{numbers_unknown_because};
  if (!value) return gpus;

  std::vector<const Gpu*> chosen;
  for (std::size_t at = 0; at <= value->size();) {
    const std::size_t end = std::min(value->find(',', at), value->size());
    const std::string_view entry = trim(std::string_view(*value).substr(at, end - at));
    at = end + 1;
    const Gpu* gpu = nullptr;
    const auto number = leading_number(entry);
    // NVIDIA does not say whether such a list goes on.
    if (is_uuid(trim(*value)) ? number >= 0 : is_uuid(entry))
      return Unknown{"it mixes numbers and UUIDs"};
    if (number >= 0) {
      if (!numbers_unknown_because.empty()) return Unknown{numbers_unknown_because};
      gpu = *number < std::ssize(gpus) ? &gpus[*number] : nullptr;
    } else if (is_uuid(entry)) {
      gpu = only_one_with_prefix(gpus, entry);
      if (gpu == nullptr && !numbers_unknown_because.empty())
        return Unknown{numbers_unknown_because};
    }
    if (gpu == nullptr) break;  // The list ends at its first invalid entry.
    if (contains(chosen, gpu)) return Unknown{"it names a GPU twice"};
    chosen.push_back(gpu);
    visible.push_back(*gpu);
  }
  return visible;
}

}  // namespace mpiwhy
