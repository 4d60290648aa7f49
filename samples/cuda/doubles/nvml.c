/* A test double of NVML, libnvidia-ml.so.1, for the node of node.h. DOUBLE_NVML chooses a variant:
 *
 *   mps     the processes are clients of an MPS server, pid 1
 *   mig     each GPU has one instance, and only that lists processes
 *   hosts   the pids are those of another pid namespace
 *   denies  GPU 3 may not be opened; with denies-all, none may
 *   slow    opening a GPU takes 1.4 seconds
 *   old     it lacks the second version of the memory call
 *   hangs, crashes, refuses */
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "node.h"

#ifdef TOOLKIT_HEADERS
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#else
typedef int nvmlReturn_t;
typedef struct nvmlDevice_st* nvmlDevice_t;
typedef struct {
  char busIdLegacy[16];
  unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[32];
} nvmlPciInfo_t;
typedef struct {
  unsigned long long total, free, used;
} nvmlMemory_t;
typedef struct {
  unsigned version;
  unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;
#define nvmlMemory_v2 (sizeof(nvmlMemory_v2_t) | 2U << 24U)
typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_v2_t;
enum {
  NVML_SUCCESS = 0,
  NVML_ERROR_NO_PERMISSION = 4,
  NVML_ERROR_INSUFFICIENT_SIZE = 7,
  NVML_ERROR_DRIVER_NOT_LOADED = 9,
  NVML_ERROR_FUNCTION_NOT_FOUND = 13,
  NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
};
#endif

enum { kMaxProcesses = 1024, kPastAllPids = 1 << 22, kReservedBytes = 500 << 20 };

static struct nvmlDevice_st { int gpu, is_instance; } devices[2][kMaxGpus];

static int is(const char* variant) {
  return getenv("DOUBLE_NVML") != NULL && strcmp(getenv("DOUBLE_NVML"), variant) == 0;
}

static unsigned list(int gpu, nvmlProcessInfo_v2_t found[kMaxProcesses]) {
  DIR* folder = getenv("DOUBLE_STATE") != NULL ? opendir(getenv("DOUBLE_STATE")) : NULL;
  unsigned count = 0;
  for (struct dirent* entry;
       folder != NULL && count < kMaxProcesses && (entry = readdir(folder));) {
    int pid = 0, on = 0;
    if (sscanf(entry->d_name, "%d.%d", &pid, &on) != 2 || on != gpu || kill(pid, 0) != 0) continue;
    char path[8192];
    snprintf(path, sizeof path, "%s/%s", getenv("DOUBLE_STATE"), entry->d_name);
    FILE* file = fopen(path, "r");
    unsigned long long bytes = 0;
    if (fscanf(file, "%llu", &bytes) == 1 && bytes != 0)
      found[count++] =
          (nvmlProcessInfo_v2_t){(unsigned)pid + (is("hosts") ? kPastAllPids : 0), bytes, ~0U, ~0U};
    fclose(file);
  }
  if (folder != NULL) closedir(folder);
  return count;
}

static nvmlReturn_t give(nvmlDevice_t device, int for_mps, unsigned* count,
                         nvmlProcessInfo_v2_t* processes) {
  if (is("mig") && !device->is_instance) return NVML_ERROR_NO_PERMISSION;
  nvmlProcessInfo_v2_t found[kMaxProcesses];
  const unsigned room = *count;
  *count = list(device->gpu, found);
  if (for_mps && !is("mps")) *count = 0;
  if (!for_mps && is("mps") && *count != 0) {
    found[0] = (nvmlProcessInfo_v2_t){1, 30 << 20, ~0U, ~0U};
    *count = 1;
  }
  if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
  memcpy(processes, found, *count * sizeof found[0]);
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2(void) {
  if (is("hangs")) sleep(120);
  if (is("crashes")) raise(SIGKILL);
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) {
    devices[0][gpu] = (struct nvmlDevice_st){gpu, 0};
    devices[1][gpu] = (struct nvmlDevice_st){gpu, 1};
  }
  return is("refuses") ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = (unsigned)gpu_count();
  return NVML_SUCCESS;
}

/* Its order is not the driver's. */
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  *device = &devices[0][(unsigned)gpu_count() - 1 - index];
  if (is("slow")) usleep(1400000);
  const int is_denied = is("denies-all") || (is("denies") && (*device)->gpu == 3);
  return is_denied ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* text, unsigned size) {
  if (size <= 40) return NVML_ERROR_INSUFFICIENT_SIZE;
  uuid_of(device->gpu, text);
  if (device->is_instance) memcpy(text, "MIG", 3);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* text, unsigned size) {
  snprintf(text, size, "Test Double%s", device->is_instance ? " MIG 7g" : "");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minor) {
  *minor = (unsigned)minor_of(device->gpu);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  *pci = (nvmlPciInfo_t){.bus = (unsigned)bus_of(device->gpu)};
  snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  nvmlProcessInfo_v2_t found[kMaxProcesses];
  *memory = (nvmlMemory_t){.total = 40ULL << 30, .used = kReservedBytes};
  for (unsigned count = list(device->gpu, found); count-- > 0;)
    memory->used += found[count].usedGpuMemory;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (is("old")) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  nvmlMemory_t first;
  nvmlDeviceGetMemoryInfo(device, &first);
  *memory = (nvmlMemory_v2_t){memory->version, first.total, kReservedBytes, first.free,
                              first.used - kReservedBytes};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* mode, unsigned* pending) {
  *mode = *pending = is("mig") && !device->is_instance;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  *count = !device->is_instance;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t* instance) {
  *instance = &devices[1][device->gpu + (int)index];
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_v2_t* processes) {
  return give(device, 0, count, processes);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device, unsigned* count,
                                                        nvmlProcessInfo_v2_t* processes) {
  return give(device, 1, count, processes);
}
