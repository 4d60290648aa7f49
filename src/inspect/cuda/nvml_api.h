// The few parts of NVML's interface that we use, so that building needs no toolkit. A test checks
// them against nvml.h.
#pragma once

#include <array>

namespace mpiwhy::nvml {

using Device = struct OpaqueDevice*;

inline constexpr int kSuccess = 0;
inline constexpr int kNoPermission = 4;
inline constexpr int kInsufficientSize = 7;
inline constexpr unsigned long long kNotAvailable = ~0ULL;
inline constexpr unsigned kMaxTextLength = 96;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

struct MemoryInfo {
  unsigned long long total, free, used;
};

// Its `used` leaves out what the driver reserves for itself.
struct MemoryInfo2 {
  unsigned version = sizeof(MemoryInfo2) | 2U << 24U;
  unsigned long long total = 0, reserved = 0, free = 0, used = 0;
};

// As the _v2 calls have it. The structure of the _v3 calls changed its size within driver 535.
struct ProcessInfo {
  unsigned pid;
  unsigned long long used_memory;
  unsigned gpu_instance, compute_instance;
};

// NAME, PARAMETERS. Each returns an int.
#define MPIWHY_NVML_FUNCTIONS(ROW)                                                \
  ROW(nvmlInit_v2, ())                                                            \
  ROW(nvmlDeviceGetCount_v2, (unsigned*))                                         \
  ROW(nvmlDeviceGetHandleByIndex_v2, (unsigned, Device*))                         \
  ROW(nvmlDeviceGetUUID, (Device, char*, unsigned))                               \
  ROW(nvmlDeviceGetName, (Device, char*, unsigned))                               \
  ROW(nvmlDeviceGetMinorNumber, (Device, unsigned*))                              \
  ROW(nvmlDeviceGetPciInfo_v3, (Device, PciInfo*))                                \
  ROW(nvmlDeviceGetMemoryInfo, (Device, MemoryInfo*))                             \
  ROW(nvmlDeviceGetMemoryInfo_v2, (Device, MemoryInfo2*))                         \
  ROW(nvmlDeviceGetMigMode, (Device, unsigned*, unsigned*))                       \
  ROW(nvmlDeviceGetMaxMigDeviceCount, (Device, unsigned*))                        \
  ROW(nvmlDeviceGetMigDeviceHandleByIndex, (Device, unsigned, Device*))           \
  ROW(nvmlDeviceGetComputeRunningProcesses_v2, (Device, unsigned*, ProcessInfo*)) \
  ROW(nvmlDeviceGetMPSComputeRunningProcesses_v2, (Device, unsigned*, ProcessInfo*))

}  // namespace mpiwhy::nvml
