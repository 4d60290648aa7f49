/* dlmopen gives the plugin a libc of its own, and so a heap of its own.
 *
 *   second_libc libplugin.so
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  void* plugin = require(dlmopen(LM_ID_NEWLM, argv[1], RTLD_LAZY));
  void* (*allocate)(size_t) = (void* (*)(size_t))require(dlsym(plugin, "plugin_allocate"));
  void* block = allocate(3000);
  announce("pointer", block, dlsym(plugin, "malloc"));
  free(block);
  return 0;
}
