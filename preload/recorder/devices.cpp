#include "preload/recorder/devices.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/common/loaded_modules.h"

namespace mpiwhy::recorder {
namespace {

// Another interposer may stand before the driver, and need not define these.
template <typename... Parameters>
bool ask(const void* driver, std::string_view name, Parameters... arguments) {
  void* function = find_beside(driver, name);
  if (function == nullptr) function = find_next(name);
  return function != nullptr &&
         reinterpret_cast<int (*)(Parameters...)>(function)(arguments...) == 0;
}

// The N of /dev/nvidiaN, which is all that a core's mappings say of a GPU.
int minor_of(const char* pci) {
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), "/proc/driver/nvidia/gpus/%s/information", pci);
  const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return -1;
  const ssize_t count = read(file, text.data(), text.size() - 1);
  close(file);
  text[std::max<ssize_t>(count, 0)] = '\0';
  constexpr std::string_view kLabel = "Device Minor:";
  const char* label = std::strstr(text.data(), kLabel.data());
  if (label == nullptr) return -1;
  return static_cast<int>(std::strtol(label + kLabel.size(), nullptr, 10));
}

}  // namespace

void ask_for_devices(const void* driver, records::CudaRecords& kept) {
  ask(driver, "cuDriverGetVersion", &kept.driver_version);
  int count = 0;
  if (!ask(driver, "cuDeviceGetCount", &count)) return;
  count = std::clamp<int>(count, 0, static_cast<int>(kept.devices.size()));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    records::Device& device = kept.devices[ordinal];
    // Only the newer call tells the instances of a divided GPU apart.
    if (!ask(driver, "cuDeviceGetUuid_v2", device.uuid.data(), ordinal))
      ask(driver, "cuDeviceGetUuid", device.uuid.data(), ordinal);
    ask(driver, "cuDeviceGetPCIBusId", device.pci.data(), static_cast<int>(device.pci.size() - 1),
        ordinal);
    for (char& letter : device.pci) letter = static_cast<char>(std::tolower(letter));
    device.minor = minor_of(device.pci.data());
  }
  kept.device_count = count;
}

}  // namespace mpiwhy::recorder
