/* The part of the driver's test double whose memory belongs to no context, and may be the host's:
 * pools, and what cuMemCreate makes. It is for one thread at a time. */
#include <stdlib.h>
#include <sys/mman.h>

#include "driver_api.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { kMaxPoolBlocks = 64 };

struct CUmemPoolHandle_st {
  CUmemLocation location;
};

static struct {
  CUdeviceptr start;
  size_t size;
  CUmemLocation location;
} pool_blocks[kMaxPoolBlocks];
static int pool_block_count;

static int is_hosts(CUmemLocation location) { return location.type != CU_MEM_LOCATION_TYPE_DEVICE; }

CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t size, size_t alignment,
                             CUdeviceptr wanted, unsigned long long flags) {
  *pointer = (CUdeviceptr)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  CUmemAllocationProp* kept = malloc(sizeof *kept);
  *kept = *properties;
  *handle = (CUmemGenericAllocationHandle)kept;
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  *properties = *(CUmemAllocationProp*)handle;
  return CUDA_SUCCESS;
}

/* A new mapping allows no access, wherever its memory is. */
CUresult cuMemMap(CUdeviceptr pointer, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return offset == 0 && handle != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t size) {
  mprotect((void*)pointer, size, PROT_NONE);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t size, const CUmemAccessDesc* accesses,
                        size_t count) {
  for (size_t index = 0; index < count; ++index) {
    if (is_hosts(accesses[index].location)) mprotect((void*)pointer, size, PROT_READ | PROT_WRITE);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  *pool = malloc(sizeof **pool);
  (*pool)->location = properties->location;
  return CUDA_SUCCESS;
}

/* The processor can access a host pool's memory from the start. */
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  if (pool_block_count == kMaxPoolBlocks) return CUDA_ERROR_INVALID_VALUE;
  cuMemAddressReserve(pointer, size, 0, 0, 0);
  if (is_hosts(pool->location)) mprotect((void*)*pointer, size, PROT_READ | PROT_WRITE);
  pool_blocks[pool_block_count].start = *pointer;
  pool_blocks[pool_block_count].size = size;
  pool_blocks[pool_block_count++].location = pool->location;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream stream) {
  struct CUmemPoolHandle_st pool = {{.type = CU_MEM_LOCATION_TYPE_DEVICE}};
  const CUresult result = cuCtxGetDevice(&pool.location.id);
  return result != CUDA_SUCCESS ? result : cuMemAllocFromPoolAsync(pointer, size, &pool, stream);
}

/* It knows only the blocks of pools, and only attributes that are an int. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr pointer) {
  const CUmemLocation* location = NULL;
  for (int index = 0; index < pool_block_count; ++index) {
    if (pointer - pool_blocks[index].start < pool_blocks[index].size)
      location = &pool_blocks[index].location;
  }
  for (unsigned index = 0; index < count; ++index) {
    int* answer = answers[index];
    *answer = 0;
    if (location != NULL && attributes[index] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *answer = is_hosts(*location) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (location != NULL && attributes[index] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *answer = location->id;
  }
  return CUDA_SUCCESS;
}
