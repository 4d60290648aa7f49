/* Lets a sample say what it is about to do, so that mpiwhy's answer can be checked against it. */
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Hides a value from the optimizer, which would otherwise remove or reject the bug. */
static inline void* opaque(void* pointer) {
  void* result = NULL;
  __asm__ volatile("" : "=r"(result) : "0"(pointer) : "memory");
  return result;
}

/* Prints "NAME=ADDRESS owner=FILE". `allocator` is any address in the file that allocated it, or
 * null. It avoids stdio's buffers, which would change the heap. */
static inline void announce(const char* name, const void* pointer, const void* allocator) {
  Dl_info info;
  const char* owner = allocator != NULL && dladdr(allocator, &info) != 0 ? info.dli_fname : "none";
  char line[1024];
  const int length =
      snprintf(line, sizeof line, "%s=%#lx owner=%s\n", name, (unsigned long)pointer, owner);
  if (write(STDOUT_FILENO, line, (size_t)length) < 0) _exit(3);
}

/* The function that this name means for the program. */
static inline void* bound(const char* name) { return dlsym(RTLD_DEFAULT, name); }

static inline void* require(void* result) {
  if (result != NULL) return result;
  fprintf(stderr, "%s\n", dlerror());
  exit(3);
}

/* Whether the sample's first argument is this word. */
static inline int is_mode(int argc, char** argv, const char* mode) {
  return argc > 1 && strcmp(argv[1], mode) == 0 ? 1 : 0;
}
