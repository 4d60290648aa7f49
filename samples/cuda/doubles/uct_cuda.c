/* A test double of UCX's libuct_cuda, which has only its imports of the driver. With
 * PUSHES_CONTEXT they are those of UCX 1.19 and later. */
#include "driver_api.h"

int uct_cuda_copy_prepare(CUcontext primary) {
  CUcontext current = primary;
#ifdef PUSHES_CONTEXT
  cuCtxPushCurrent_v2(primary);
#endif
  return cuCtxGetCurrent(&current);
}
