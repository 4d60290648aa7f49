/* A plugin that hands out memory and takes it back, with whatever malloc it ends up with. */
#include <stdlib.h>

void* plugin_allocate(size_t size) { return malloc(size); }

/* When optimized, this is a tail call and leaves no frame. */
void plugin_release(void* block) { free(block); }

int releases;

/* This has a frame, but no more use for the pointer. */
void plugin_release_and_count(void* block) {
  free(block);
  ++releases;
}

void plugin_grow_path(const char* name) {
  plugin_release(plugin_allocate(1));
  free(realloc(realpath(name, NULL), 5000));
  ++releases;
}

/* A bug of its own, beside its allocator's code. */
void plugin_follow(char** block) {
  block[1] = plugin_allocate(1);
  releases += *(volatile char*)0x123456;
}

/* libc is not bound deeply, so what it allocates is from the program's allocator. */
void plugin_release_path(const char* name) {
  plugin_release(plugin_allocate(1));
  free(realpath(name, NULL));
  ++releases;
}

/* The same call, but it returns the caller's own buffer. */
void plugin_release_buffer(const char* name) {
  static _Alignas(16) char buffer[8192];
  plugin_release(plugin_allocate(1));
  free(realpath(name, buffer + 64));
  ++releases;
}
