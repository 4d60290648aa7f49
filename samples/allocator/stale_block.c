/* A large block is freed twice. In between, another allocator maps its address.
 *
 *   stale_block libtbbmalloc.so.2 scalable_malloc
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  void* function = require(dlsym(require(dlopen(argv[1], RTLD_NOW)), argv[2]));
  void* (*allocate)(size_t) = (void* (*)(size_t))function;
  const size_t size = (size_t)64 << 20U;
  opaque(allocate(1));
  char* block = opaque(malloc(size));
  char* stale = opaque(block);
  free(block);
  /* Too large for the hole alone, so it reaches below it. */
  char* other = allocate(2 * size);
  if (stale <= other || stale >= other + 2 * size) return 3;
  other[stale - other - 1] = 0;
  announce("pointer", stale, function);
  free(stale);
  return 0;
}
