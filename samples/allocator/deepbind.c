/* A plugin opened with RTLD_DEEPBIND prefers its own libraries, and so libc's malloc, while the
 * program uses the preloaded allocator. A block then crosses in one direction or the other.
 *
 *   LD_PRELOAD=libjemalloc.so.2 deepbind MODE libplugin.so
 *
 *   MODE: plugin-frees|plugin-frees-and-counts|plugin-frees-path|host-frees
 *         plugin-frees-buffer, which frees static data and so is no mismatch
 */
#include "truth.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  void* plugin = require(dlopen(argv[2], RTLD_LAZY | RTLD_DEEPBIND));
  if (is_mode(argc, argv, "plugin-frees-path")) {
    ((void (*)(const char*))require(dlsym(plugin, "plugin_release_path")))("/");
  } else if (is_mode(argc, argv, "plugin-frees-buffer")) {
    ((void (*)(const char*))require(dlsym(plugin, "plugin_release_buffer")))("/");
  } else if (is_mode(argc, argv, "plugin-frees-and-counts")) {
    void (*release)(void*) = (void (*)(void*))require(dlsym(plugin, "plugin_release_and_count"));
    void* block = calloc(1, 3000);
    announce("pointer", block, bound("malloc"));
    release(block);
    opaque(block);
  } else if (is_mode(argc, argv, "plugin-frees")) {
    void (*release)(void*) = (void (*)(void*))require(dlsym(plugin, "plugin_release"));
    void* block = malloc(3000);
    announce("pointer", block, bound("malloc"));
    release(block);
  } else {
    void* (*allocate)(size_t) = (void* (*)(size_t))require(dlsym(plugin, "plugin_allocate"));
    void* block = allocate(3000);
    announce("pointer", block, dlsym(plugin, "malloc"));
    free(block);
  }
  return 0;
}
