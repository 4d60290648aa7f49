/* A block of libc's goes to a function that frees with another allocator.
 *
 *   foreign_block libmimalloc.so.2 mi_free
 *   LD_PRELOAD=libvendor_plugin.so foreign_block libvendor_plugin.so plugin_release_and_count
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  void* function = require(dlsym(require(dlopen(argv[1], RTLD_NOW)), argv[2]));
  void* block = opaque(malloc(3000));
  strcpy(block, ".");
  announce("pointer", block, bound("malloc"));
  ((void (*)(void*))function)(block);
  return opaque(block) == NULL;
}
