// The functions that are recorded, by the recorder's hooks and by a debugger's breakpoints alike.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace mpiwhy::records {

enum class Effect : std::uint8_t {
  kMpiInit,
  kMpiFinalize,
  kInit,
  kLookUp,
  kRetain,  // its parameter is the device, as for the next four
  kCreate,
  kCreateGreen,
  kRelease,
  kReset,
  kDestroy,
  kDestroyGreen,
  kConvertGreen,
  kSet,
  kPush,
  kPop,
  kAllocate,  // its parameter is the size, as for the next five
  kAllocateManaged,
  kAllocateAsync,  // from the pool of a stream's device; the stream is the third argument
  kAllocateFromPool,
  kAllocateRows,  // the pitch is written through the second argument
  kMap,           // the fourth argument is the handle of the memory
  kFree,
  kUnmap,     // its parameter is the size of a range, which may hold several blocks
  kUse,       // it needs a current context, and changes nothing that is recorded
  kUseGiven,  // the same, unless its first argument gives it a context
};

// NAME, EFFECT, PARAMETER. Each takes at most six arguments, all integers or pointers.
#define MPIWHY_RECORDED_FUNCTIONS(ROW)                    \
  ROW(MPI_Init, kMpiInit, 0)                              \
  ROW(PMPI_Init, kMpiInit, 0)                             \
  ROW(MPI_Init_thread, kMpiInit, 0)                       \
  ROW(PMPI_Init_thread, kMpiInit, 0)                      \
  ROW(MPI_Finalize, kMpiFinalize, 0)                      \
  ROW(PMPI_Finalize, kMpiFinalize, 0)                     \
  ROW(cuInit, kInit, 0)                                   \
  ROW(cuGetProcAddress, kLookUp, 0)                       \
  ROW(cuGetProcAddress_v2, kLookUp, 0)                    \
  ROW(cuDevicePrimaryCtxRetain, kRetain, 1)               \
  ROW(cuDevicePrimaryCtxRelease, kRelease, 0)             \
  ROW(cuDevicePrimaryCtxRelease_v2, kRelease, 0)          \
  ROW(cuDevicePrimaryCtxReset, kReset, 0)                 \
  ROW(cuDevicePrimaryCtxReset_v2, kReset, 0)              \
  ROW(cuCtxCreate, kCreate, 2)                            \
  ROW(cuCtxCreate_v2, kCreate, 2)                         \
  ROW(cuCtxCreate_v3, kCreate, 4)                         \
  ROW(cuCtxCreate_v4, kCreate, 3)                         \
  ROW(cuCtxDestroy, kDestroy, 0)                          \
  ROW(cuCtxDestroy_v2, kDestroy, 0)                       \
  ROW(cuGreenCtxCreate, kCreateGreen, 2)                  \
  ROW(cuGreenCtxDestroy, kDestroyGreen, 0)                \
  ROW(cuCtxFromGreenCtx, kConvertGreen, 0)                \
  ROW(cuCtxSetCurrent, kSet, 0)                           \
  ROW(cuCtxPushCurrent, kPush, 0)                         \
  ROW(cuCtxPushCurrent_v2, kPush, 0)                      \
  ROW(cuCtxPopCurrent, kPop, 0)                           \
  ROW(cuCtxPopCurrent_v2, kPop, 0)                        \
  ROW(cuMemAlloc_v2, kAllocate, 1)                        \
  ROW(cuMemAllocAsync, kAllocateAsync, 1)                 \
  ROW(cuMemAllocAsync_ptsz, kAllocateAsync, 1)            \
  ROW(cuMemAllocFromPoolAsync, kAllocateFromPool, 1)      \
  ROW(cuMemAllocFromPoolAsync_ptsz, kAllocateFromPool, 1) \
  ROW(cuMemAllocManaged, kAllocateManaged, 1)             \
  ROW(cuMemAllocPitch_v2, kAllocateRows, 3)               \
  ROW(cuMemMap, kMap, 1)                                  \
  ROW(cuMemUnmap, kUnmap, 1)                              \
  ROW(cuMemFree_v2, kFree, 0)                             \
  ROW(cuMemFreeAsync, kFree, 0)                           \
  ROW(cuMemFreeAsync_ptsz, kFree, 0)                      \
  ROW(cuCtxSynchronize, kUse, 0)                          \
  ROW(cuCtxSynchronize_v2, kUseGiven, 0)                  \
  ROW(cuStreamCreate, kUse, 0)                            \
  ROW(cuEventCreate, kUse, 0)                             \
  ROW(cuModuleLoadData, kUse, 0)                          \
  ROW(cuMemcpyHtoD_v2, kUse, 0)                           \
  ROW(cuMemcpyHtoD_v2_ptds, kUse, 0)                      \
  ROW(cuMemcpyDtoH_v2, kUse, 0)                           \
  ROW(cuMemcpyDtoH_v2_ptds, kUse, 0)                      \
  ROW(cuMemGetAddressRange_v2, kUse, 0)                   \
  ROW(cuIpcGetMemHandle, kUse, 0)

struct Function {
  std::string_view name;
  Effect effect;
  std::uint8_t parameter;

  constexpr bool is_mpi() const { return effect <= Effect::kMpiFinalize; }
  constexpr bool binds() const { return effect >= Effect::kSet && effect <= Effect::kPop; }
  constexpr bool allocates() const {
    return effect >= Effect::kAllocate && effect <= Effect::kAllocateRows;
  }
  constexpr bool frees() const { return effect == Effect::kFree || effect == Effect::kUnmap; }
  constexpr bool only_uses() const { return effect >= Effect::kUse; }
  // How many of its first arguments point to a word that it writes.
  constexpr int outputs() const {
    if (effect == Effect::kAllocateRows) return 2;
    const bool gives_context = (effect >= Effect::kRetain && effect <= Effect::kCreateGreen) ||
                               effect == Effect::kConvertGreen;
    return allocates() || gives_context ? 1 : 0;
  }
};

#define MPIWHY_ROW(name, effect, parameter) Function{#name, Effect::effect, parameter},
inline constexpr std::array kFunctions = {MPIWHY_RECORDED_FUNCTIONS(MPIWHY_ROW)};
#undef MPIWHY_ROW

// Past the end if there is none of that name.
constexpr std::size_t index_of(std::string_view name) {
  std::size_t index = 0;
  while (index < kFunctions.size() && kFunctions[index].name != name) ++index;
  return index;
}

// The driver's results that matter here.
inline constexpr int kStubLibrary = 34;
inline constexpr int kInvalidContext = 201;

}  // namespace mpiwhy::records
