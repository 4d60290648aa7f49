// mpiwhy-nvml: asks NVML which processes are on which GPU, and sends that on descriptor 0.
//
// It is a process of its own because NVML opens and maps devices, and hangs when a GPU does.
// Each "gpu" message has one NAME=VALUE on each line. The "client" messages that follow it are
// "PID BYTES MPS", with - for bytes that are unknown. "denied" stands for a GPU that we may not
// open. "started" comes first if NVML starts, "problem" at any time, and "done" last.
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <string>
#include <vector>

#include "base/channel.h"
#include "inspect/cuda/nvml_api.h"

namespace mpiwhy::nvml {
namespace {

constexpr int kFunctionNotFound = 13;
constexpr unsigned kMaxProcesses = 1U << 16U;
constexpr unsigned kMaxDevices = 1024;

template <typename Signature>
struct Function {
  void* address;

  template <typename... Arguments>
  int operator()(Arguments... arguments) const {
    if (address == nullptr) return kFunctionNotFound;
    return reinterpret_cast<Signature*>(address)(arguments...);
  }
};

class Survey {
 public:
  Survey(void* library, const Channel& channel) : library_(library), channel_(channel) {}

  void run() {
    unsigned count = 0;
    if (!check(nvmlInit_v2(), "could not start") ||
        !check(nvmlDeviceGetCount_v2(&count), "could not count the GPUs"))
      return;
    channel_.send("started");
    for (unsigned index = 0; index < std::min(count, kMaxDevices); ++index) {
      Device device = nullptr;
      const int result = nvmlDeviceGetHandleByIndex_v2(index, &device);
      // The count includes the GPUs that a scheduler has given to other jobs.
      if (result == kNoPermission) channel_.send("denied");
      if (result == kNoPermission || !check(result, "could not open a GPU")) continue;
      const std::vector<Device> parts = instances_of(device);
      for (Device part : parts.empty() ? std::vector{device} : parts) send(part, device);
    }
  }

 private:
  bool check(int result, std::string_view what) const {
    if (result == kSuccess) return true;
    const auto text = reinterpret_cast<const char* (*)(int)>(dlsym(library_, "nvmlErrorString"));
    const char* words = text != nullptr ? text(result) : nullptr;
    channel_.send("problem", words != nullptr ? fmt::format("{}: {}", what, words)
                                              : fmt::format("{}: error {}", what, result));
    return false;
  }

  // Under MIG, only the instances list their processes.
  std::vector<Device> instances_of(Device device) const {
    std::vector<Device> instances;
    unsigned mode = 0;
    unsigned pending = 0;
    unsigned most = 0;
    if (nvmlDeviceGetMigMode(device, &mode, &pending) != kSuccess || mode == 0) return instances;
    nvmlDeviceGetMaxMigDeviceCount(device, &most);
    for (unsigned index = 0; index < std::min(most, kMaxDevices); ++index) {
      Device instance = nullptr;
      if (nvmlDeviceGetMigDeviceHandleByIndex(device, index, &instance) == kSuccess)
        instances.push_back(instance);
    }
    return instances;
  }

  template <typename List>
  static int list(List function, Device device, std::vector<ProcessInfo>& processes) {
    int result = kInsufficientSize;
    for (unsigned room = 64; result == kInsufficientSize && room <= kMaxProcesses; room *= 4) {
      unsigned count = room;
      processes.resize(room);
      result = function(device, &count, processes.data());
      processes.resize(result == kSuccess ? std::min(count, room) : 0);
    }
    return result;
  }

  std::string describe(Device part, Device whole) const {
    std::string lines;
    std::array<char, kMaxTextLength + 1> text{};
    if (nvmlDeviceGetUUID(part, text.data(), kMaxTextLength) == kSuccess)
      lines += fmt::format("uuid={}\n", text.data());
    if (nvmlDeviceGetName(part, text.data(), kMaxTextLength) == kSuccess)
      lines += fmt::format("model={}\n", text.data());
    if (unsigned minor = 0; nvmlDeviceGetMinorNumber(whole, &minor) == kSuccess)
      lines += fmt::format("minor={}\n", minor);
    if (PciInfo pci{}; nvmlDeviceGetPciInfo_v3(whole, &pci) == kSuccess) {
      const std::string_view bus_id(pci.bus_id.data(),
                                    strnlen(pci.bus_id.data(), pci.bus_id.size()));
      lines += fmt::format("pci={}\n", bus_id);
    }
    return lines + describe_memory(part);
  }

  std::string describe_memory(Device device) const {
    MemoryInfo2 memory;
    if (nvmlDeviceGetMemoryInfo_v2(device, &memory) == kSuccess)
      return fmt::format("total={}\nused={}\n", memory.total, memory.used);
    MemoryInfo old{};
    if (nvmlDeviceGetMemoryInfo(device, &old) != kSuccess) return "";
    // This call counts reserved memory as used, and only the other tells how much that is.
    return fmt::format("total={}\n", old.total);
  }

  void send(Device part, Device whole) const {
    const std::string lines = describe(part, whole);
    std::vector<ProcessInfo> direct;
    std::vector<ProcessInfo> through_mps;
    const bool is_listed = check(list(nvmlDeviceGetComputeRunningProcesses_v2, part, direct),
                                 "could not list a GPU's processes");
    list(nvmlDeviceGetMPSComputeRunningProcesses_v2, part, through_mps);  // Not every GPU has MPS.
    channel_.send("gpu", is_listed ? fmt::format("{}processes={}\n", lines,
                                                 direct.size() + through_mps.size())
                                   : lines);
    for (const auto* processes : {&through_mps, &direct}) {
      for (const ProcessInfo& each : *processes) {
        channel_.send(
            "client",
            fmt::format("{} {} {:d}", each.pid,
                        each.used_memory == kNotAvailable ? "-" : std::to_string(each.used_memory),
                        processes == &through_mps));
      }
    }
  }

  void* library_;
  const Channel& channel_;
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are a name and a list of parameters
#define MPIWHY_ROW(name, parameters) Function<int parameters> name{dlsym(library_, #name)};
  MPIWHY_NVML_FUNCTIONS(MPIWHY_ROW)  // NOLINT(readability-identifier-naming)
#undef MPIWHY_ROW
};

}  // namespace
}  // namespace mpiwhy::nvml

int main() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // What the library prints must not land in a device that it has opened as descriptor 1.
  while (fcntl(STDERR_FILENO, F_GETFD) < 0 && open("/dev/null", O_WRONLY) >= 0) continue;
  try {
    const mpiwhy::Channel channel(STDIN_FILENO);
    if (void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW)) {
      mpiwhy::nvml::Survey(library, channel).run();
    } else {
      channel.send("problem", fmt::format("could not be loaded: {}", dlerror()));
    }
    channel.send("done");
  } catch (const std::exception&) {
    return 1;
  }
}
