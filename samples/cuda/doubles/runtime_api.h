/* The part of CUDA's runtime API that the samples use. See driver_api.h for TOOLKIT_HEADERS. */
#pragma once

#include <stddef.h>

#ifdef TOOLKIT_HEADERS
#include <cuda_runtime_api.h>
#else
typedef int cudaError_t;
typedef struct CUstream_st* cudaStream_t;
typedef void (*cudaHostFn_t)(void*);
enum { cudaMemAttachGlobal = 1 };
#endif

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceReset(void);
cudaError_t cudaMalloc(void** pointer, size_t size);
cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
