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
typedef struct CUgreenCtx_st* CUgreenCtx;
typedef struct CUdevResourceDesc_st* CUdevResourceDesc;
typedef struct {
  long long opaque[18];
} CUdevResource;
typedef int CUdevResourceType;
typedef struct CUmemPoolHandle_st* CUmemoryPool;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef int CUpointer_attribute;
typedef struct {
  int type, id;
} CUmemLocation;
typedef struct {
  int type, requestedHandleTypes;
  CUmemLocation location;
  void* others[2];
} CUmemAllocationProp;
typedef struct {
  int allocType, handleTypes;
  CUmemLocation location;
  void* others[9];
} CUmemPoolProps;
typedef struct {
  CUmemLocation location;
  int flags;
} CUmemAccessDesc;
enum {
  CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  CU_MEM_LOCATION_TYPE_DEVICE = 1,
  CU_MEM_LOCATION_TYPE_HOST_NUMA = 3,
  CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
  CU_MEMORYTYPE_HOST = 1,
  CU_MEMORYTYPE_DEVICE = 2,
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  CU_DEV_RESOURCE_TYPE_SM = 1,
  CU_GREEN_CTX_DEFAULT_STREAM = 1,
};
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

/* Those that the runtime's double does not need. */
#define MORE_DRIVER_FUNCTIONS(ROW)                                                                \
  ROW("cuDeviceGetDevResource", cuDeviceGetDevResource,                                           \
      (CUdevice, CUdevResource*, CUdevResourceType))                                              \
  ROW("cuDevResourceGenerateDesc", cuDevResourceGenerateDesc,                                     \
      (CUdevResourceDesc*, CUdevResource*, unsigned))                                             \
  ROW("cuGreenCtxCreate", cuGreenCtxCreate, (CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned)) \
  ROW("cuGreenCtxDestroy", cuGreenCtxDestroy, (CUgreenCtx))                                       \
  ROW("cuCtxFromGreenCtx", cuCtxFromGreenCtx, (CUcontext*, CUgreenCtx))                           \
  ROW("cuCtxSynchronize", cuCtxSynchronize_v2, (CUcontext))                                       \
  ROW("cuMemcpyHtoD", cuMemcpyHtoD_v2_ptds, (CUdeviceptr, const void*, size_t))                   \
  ROW("cuMemAddressReserve", cuMemAddressReserve,                                                 \
      (CUdeviceptr*, size_t, size_t, CUdeviceptr, unsigned long long))                            \
  ROW("cuMemCreate", cuMemCreate,                                                                 \
      (CUmemGenericAllocationHandle*, size_t, const CUmemAllocationProp*, unsigned long long))    \
  ROW("cuMemGetAllocationPropertiesFromHandle", cuMemGetAllocationPropertiesFromHandle,           \
      (CUmemAllocationProp*, CUmemGenericAllocationHandle))                                       \
  ROW("cuMemMap", cuMemMap,                                                                       \
      (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long))            \
  ROW("cuMemUnmap", cuMemUnmap, (CUdeviceptr, size_t))                                            \
  ROW("cuMemSetAccess", cuMemSetAccess, (CUdeviceptr, size_t, const CUmemAccessDesc*, size_t))    \
  ROW("cuMemPoolCreate", cuMemPoolCreate, (CUmemoryPool*, const CUmemPoolProps*))                 \
  ROW("cuMemAllocAsync", cuMemAllocAsync, (CUdeviceptr*, size_t, CUstream))                       \
  ROW("cuMemAllocFromPoolAsync", cuMemAllocFromPoolAsync,                                         \
      (CUdeviceptr*, size_t, CUmemoryPool, CUstream))                                             \
  ROW("cuPointerGetAttributes", cuPointerGetAttributes,                                           \
      (unsigned, CUpointer_attribute*, void**, CUdeviceptr))

#define DECLARE(name, symbol, parameters) CUresult symbol parameters;
DRIVER_FUNCTIONS(DECLARE)
MORE_DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
