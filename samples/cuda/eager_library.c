/* A library that warms CUDA up on a thread of its own, and never says which device it means. */
#include <pthread.h>

#include "runtime_api.h"

static void* warm_up(void* result) {
  *(int*)result = (int)cudaFree(NULL);
  return NULL;
}

int start_eager_library(void) {
  pthread_t thread;
  int result = 0;
  pthread_create(&thread, NULL, warm_up, &result);
  pthread_join(thread, NULL);
  return result;
}
