/* Prints what a program can see of the loader and the driver. The recorder must change none of it.
 * As a library it defines cuCtxSetCurrent, like another tool that wraps the driver. */
#include <errno.h>
#include <sys/mman.h>

#include "driver_api.h"
#include "truth.h"

static const char* file_of(const void* address) {
  Dl_info info;
  return address == NULL ? "null" : dladdr(address, &info) != 0 ? info.dli_fname : "nowhere";
}

#ifdef AS_LIBRARY

CUresult cuCtxSetCurrent(CUcontext context) {
  CUresult (*real)(CUcontext) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxSetCurrent");
  printf("the other tool is called; its next puts is in %s\n", file_of(dlsym(RTLD_NEXT, "puts")));
  return real(context);
}

int puts(const char* text) {
  int (*next)(const char*) = dlsym(RTLD_NEXT, "puts");
  return next(text);
}

#else

#pragma weak cuInit

static void look_for(const char* name) {
  printf("%s: default %d, next %d, program %d", name, dlsym(RTLD_DEFAULT, name) != NULL,
         dlsym(RTLD_NEXT, name) != NULL, dlsym(dlopen(NULL, RTLD_NOW), name) != NULL);
  printf(", error %d\n", dlerror() != NULL);
}

static void use_driver(void* driver) {
  CUresult (*init)(unsigned) = require(dlsym(driver, "cuInit"));
  CUresult (*retain)(CUcontext*, CUdevice) = require(dlsym(driver, "cuDevicePrimaryCtxRetain"));
  CUcontext context = NULL;
  dlopen("no-such-library", RTLD_NOW);
  const CUresult result = init(0);
  printf("cuInit gives %d; the error is still: %s\n", result, dlerror());
  errno = EDOM;
  const CUresult refusal = retain(&context, 99);
  printf("a bad device gives %d, errno %d\n", refusal, errno);
  if (result != CUDA_SUCCESS) return;
  retain(&context, 0);
  CUresult (*set)(CUcontext) = dlsym(RTLD_DEFAULT, "cuCtxSetCurrent");
  if (set != NULL) printf("binding gives %d\n", set(context));
  printf("libgcc_s is loaded: %d\n", dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL);
}

int main(void) {
  printf("a weak cuInit is there: %d\n", opaque(cuInit) != NULL);
  printf("next puts: %s; malloc: %s\n", file_of(dlsym(RTLD_NEXT, "puts")),
         file_of(bound("malloc")));
  puts("puts works");
  look_for("cuInit");
  look_for("MPI_Init");
  look_for("no_such_function");

  /* The driver comes back at another address. */
  void* driver = require(dlopen("libcuda.so.1", RTLD_NOW));
  CUresult (*early)(CUdevice) = require(dlsym(driver, "cuDevicePrimaryCtxRelease_v2"));
  printf("before cuInit, a call gives %d\n", early(0));
  look_for("cuInit");
  Dl_info was;
  dladdr(dlsym(driver, "cuDeviceGetCount"), &was);
  dlclose(driver);
  look_for("cuInit");
  mmap(was.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  driver = require(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL));
  early = require(dlsym(driver, "cuDevicePrimaryCtxRelease_v2"));
  printf("and again %d\n", early(0));
  look_for("cuInit");
  printf("both ways agree: %d\n", dlsym(driver, "cuInit") == bound("cuInit"));
  use_driver(driver);
  return 0;
}

#endif
