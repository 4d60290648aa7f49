/* The plugin has an allocator linked into it, and does not export it. Every slot in the process
 * leads to libc, so only the pointer's owner shows what is wrong.
 *
 *   hidden_allocator libhidden_plugin.so [BYTES]
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  void* function = require(dlsym(require(dlopen(argv[1], RTLD_NOW)), "plugin_allocate"));
  void* block = ((void* (*)(size_t))function)(argc > 2 ? strtoul(argv[2], NULL, 0) : 3000);
  announce("pointer", block, function);
  free(block);
  return 0;
}
