/* The part of CUDA's driver API that the samples use and the test double has. With TOOLKIT_HEADERS
 * the toolkit's own types are used, and the compiler checks these prototypes against its. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef TOOLKIT_HEADERS
#include <cuda.h>
#else
typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUstream_st* CUstream;
typedef struct CUctxCreateParams_st CUctxCreateParams;
typedef struct {
  char bytes[16];
} CUuuid;
typedef int CUdriverProcAddressQueryResult;
typedef void (*CUhostFn)(void*);
enum {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_NOT_INITIALIZED = 3,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
};
#endif

/* The name that cuGetProcAddress takes, the symbol, and the parameters. */
#define DRIVER_FUNCTIONS(ROW)                                                                \
  ROW("cuInit", cuInit, (unsigned))                                                          \
  ROW("cuDriverGetVersion", cuDriverGetVersion, (int*))                                      \
  ROW("cuDeviceGetCount", cuDeviceGetCount, (int*))                                          \
  ROW("cuDeviceGetUuid", cuDeviceGetUuid_v2, (CUuuid*, CUdevice))                            \
  ROW("cuDeviceGetPCIBusId", cuDeviceGetPCIBusId, (char*, int, CUdevice))                    \
  ROW("cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRetain, (CUcontext*, CUdevice))          \
  ROW("cuDevicePrimaryCtxRelease", cuDevicePrimaryCtxRelease_v2, (CUdevice))                 \
  ROW("cuDevicePrimaryCtxReset", cuDevicePrimaryCtxReset_v2, (CUdevice))                     \
  ROW("cuDevicePrimaryCtxGetState", cuDevicePrimaryCtxGetState, (CUdevice, unsigned*, int*)) \
  ROW("cuCtxCreate", cuCtxCreate_v4, (CUcontext*, CUctxCreateParams*, unsigned, CUdevice))   \
  ROW("cuCtxDestroy", cuCtxDestroy_v2, (CUcontext))                                          \
  ROW("cuCtxSetCurrent", cuCtxSetCurrent, (CUcontext))                                       \
  ROW("cuCtxPushCurrent", cuCtxPushCurrent_v2, (CUcontext))                                  \
  ROW("cuCtxPopCurrent", cuCtxPopCurrent_v2, (CUcontext*))                                   \
  ROW("cuCtxGetCurrent", cuCtxGetCurrent, (CUcontext*))                                      \
  ROW("cuCtxGetDevice", cuCtxGetDevice, (CUdevice*))                                         \
  ROW("cuMemAlloc", cuMemAlloc_v2, (CUdeviceptr*, size_t))                                   \
  ROW("cuMemAllocManaged", cuMemAllocManaged, (CUdeviceptr*, size_t, unsigned))              \
  ROW("cuMemFree", cuMemFree_v2, (CUdeviceptr))                                              \
  ROW("cuLaunchHostFunc", cuLaunchHostFunc, (CUstream, CUhostFn, void*))                     \
  ROW("cuStreamSynchronize", cuStreamSynchronize, (CUstream))                                \
  ROW("cuGetProcAddress", cuGetProcAddress_v2,                                               \
      (const char*, void**, int, uint64_t, CUdriverProcAddressQueryResult*))

#define DECLARE(name, symbol, parameters) CUresult symbol parameters;
DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
