// Compiles only if what we assume of CUDA's and NVML's interfaces agrees with the toolkit's
// headers.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvml.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "inspect/cuda/nvml_api.h"
#include "preload/recorder/block_properties.h"
#include "preload/recorder/functions.h"

namespace mpiwhy {
namespace {

template <typename T>
struct Theirs {
  using Type = T;
};
template <typename T>
struct Theirs<T*> {
  using Type = Theirs<T>::Type*;
};
#define MPIWHY_SAME(ours, theirs) \
  template <>                     \
  struct Theirs<ours> {           \
    using Type = theirs;          \
  };                              \
  static_assert(sizeof(ours) == sizeof(theirs))
MPIWHY_SAME(nvml::Device, nvmlDevice_t);
MPIWHY_SAME(nvml::PciInfo, nvmlPciInfo_t);
MPIWHY_SAME(nvml::MemoryInfo, nvmlMemory_t);
MPIWHY_SAME(nvml::MemoryInfo2, nvmlMemory_v2_t);
MPIWHY_SAME(nvml::ProcessInfo, nvmlProcessInfo_v2_t);
template <typename... Parameters>
struct Theirs<int(Parameters...)> {
  using Type = nvmlReturn_t(typename Theirs<Parameters>::Type...);
};

static_assert(offsetof(nvml::PciInfo, bus_id) == offsetof(nvmlPciInfo_t, busId));
static_assert(offsetof(nvml::MemoryInfo, used) == offsetof(nvmlMemory_t, used));
static_assert(offsetof(nvml::ProcessInfo, used_memory) ==
              offsetof(nvmlProcessInfo_v2_t, usedGpuMemory));
static_assert(offsetof(nvml::MemoryInfo2, used) == offsetof(nvmlMemory_v2_t, used));
static_assert(nvml::MemoryInfo2().version == nvmlMemory_v2);
static_assert(nvml::kNoPermission == NVML_ERROR_NO_PERMISSION);
static_assert(nvml::kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(nvml::kMaxTextLength >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(records::kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(records::kInvalidContext == CUDA_ERROR_INVALID_CONTEXT);

static_assert(sizeof(recorder::AllocationProperties) == sizeof(CUmemAllocationProp));
static_assert(offsetof(recorder::AllocationProperties, location_type) ==
              offsetof(CUmemAllocationProp, location.type));
static_assert(offsetof(recorder::AllocationProperties, location_id) ==
              offsetof(CUmemAllocationProp, location.id));
static_assert(int{recorder::kOnDevice} == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(int{recorder::kOnHost} == CU_MEM_LOCATION_TYPE_HOST);
static_assert(int{recorder::kOnCurrentHostNode} == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
static_assert(int{recorder::kHostMemory} == CU_MEMORYTYPE_HOST);
static_assert(int{recorder::kDeviceMemory} == CU_MEMORYTYPE_DEVICE);
static_assert(int{recorder::kMemoryType} == CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(int{recorder::kIsManaged} == CU_POINTER_ATTRIBUTE_IS_MANAGED);
static_assert(int{recorder::kDeviceOrdinal} == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);

}  // namespace

namespace nvml {
// NOLINTBEGIN(bugprone-macro-parentheses): these are a name and a list of parameters
#define MPIWHY_ROW(name, parameters) \
  static_assert(std::is_same_v<Theirs<int parameters>::Type, decltype(name)>);
// NOLINTEND(bugprone-macro-parentheses)
MPIWHY_NVML_FUNCTIONS(MPIWHY_ROW)
}  // namespace nvml

namespace {

template <std::size_t Index, typename... Parameters>
constexpr bool fits(CUresult (* /*function*/)(Parameters...)) {
  using enum records::Effect;
  constexpr records::Function kFunction = records::kFunctions.at(Index);
  using First = std::tuple_element_t<0, std::tuple<Parameters..., void>>;
  using Named = std::tuple_element_t<kFunction.parameter, std::tuple<Parameters..., void>>;
  const bool takes_device = kFunction.effect >= kRetain && kFunction.effect <= kReset;
  const bool takes_size =
      kFunction.allocates() || kFunction.effect == kMap || kFunction.effect == kUnmap;
  return sizeof...(Parameters) <= 6 && (!std::is_class_v<Parameters> && ...) &&
         (!takes_device || std::is_same_v<Named, CUdevice>)&&(
             !takes_size ||
             std::is_same_v<Named, std::size_t>)&&(kFunction.outputs() == 0 ||
                                                   std::is_same_v<First, CUcontext*> ||
                                                   std::is_same_v<First, CUgreenCtx*> ||
                                                   std::is_same_v<First, CUdeviceptr*>);
}

// cuda.h declares only the newest version of each, under a macro's name; the types give the others.
#define MPIWHY_CHECK(name) static_assert(fits<records::index_of(#name)>(&(name)))
#define MPIWHY_CHECK_OLD(name, type) static_assert(fits<records::index_of(#name)>(type()))
MPIWHY_CHECK(cuInit);
MPIWHY_CHECK(cuGetProcAddress_v2);
MPIWHY_CHECK(cuDevicePrimaryCtxRetain);
MPIWHY_CHECK(cuDevicePrimaryCtxRelease_v2);
MPIWHY_CHECK(cuDevicePrimaryCtxReset_v2);
MPIWHY_CHECK_OLD(cuCtxCreate_v2, PFN_cuCtxCreate_v3020);
MPIWHY_CHECK_OLD(cuCtxCreate_v3, PFN_cuCtxCreate_v11040);
MPIWHY_CHECK_OLD(cuCtxCreate_v4, PFN_cuCtxCreate_v12050);
MPIWHY_CHECK(cuCtxDestroy_v2);
MPIWHY_CHECK(cuGreenCtxCreate);
MPIWHY_CHECK(cuGreenCtxDestroy);
MPIWHY_CHECK(cuCtxFromGreenCtx);
MPIWHY_CHECK(cuCtxSetCurrent);
MPIWHY_CHECK(cuCtxPushCurrent_v2);
MPIWHY_CHECK(cuCtxPopCurrent_v2);
MPIWHY_CHECK(cuMemAlloc_v2);
MPIWHY_CHECK(cuMemAllocAsync);
MPIWHY_CHECK(cuMemAllocFromPoolAsync);
MPIWHY_CHECK(cuMemAllocManaged);
MPIWHY_CHECK(cuMemAllocPitch_v2);
MPIWHY_CHECK(cuMemMap);
MPIWHY_CHECK(cuMemUnmap);
MPIWHY_CHECK(cuMemFree_v2);
MPIWHY_CHECK(cuMemFreeAsync);
MPIWHY_CHECK(cuCtxSynchronize);
#if CUDA_VERSION >= 13000
MPIWHY_CHECK(cuCtxSynchronize_v2);
#endif
MPIWHY_CHECK(cuStreamCreate);
MPIWHY_CHECK(cuEventCreate);
MPIWHY_CHECK(cuModuleLoadData);
MPIWHY_CHECK(cuMemcpyHtoD_v2);
MPIWHY_CHECK(cuMemcpyDtoH_v2);
MPIWHY_CHECK_OLD(cuMemcpyHtoD_v2_ptds, PFN_cuMemcpyHtoD_v7000_ptds);
MPIWHY_CHECK_OLD(cuMemcpyDtoH_v2_ptds, PFN_cuMemcpyDtoH_v7000_ptds);
MPIWHY_CHECK(cuMemGetAddressRange_v2);
MPIWHY_CHECK(cuIpcGetMemHandle);

}  // namespace
}  // namespace mpiwhy
