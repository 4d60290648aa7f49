/* A block from an allocator's own interface goes to libc's free.
 *
 *   own_interface libmimalloc.so.2 mi_malloc
 *   own_interface libtbbmalloc.so.2 scalable_malloc
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  void* function = require(dlsym(require(dlopen(argv[1], RTLD_NOW)), argv[2]));
  void* block = ((void* (*)(size_t))function)(3000);
  announce("pointer", block, function);
  free(block);
  return 0;
}
