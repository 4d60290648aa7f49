/* free or realloc is given something that malloc never returned.
 *
 *   invalid_free stack|static|middle|middle-of-large|realloc|member
 */
#include "truth.h"

static _Alignas(16) char table[256];

struct Holder {
  char* data;
};

/* Optimized, this loads the pointer and jumps to free, which keeps no copy of a bad one. */
__attribute__((noinline)) void release(struct Holder* holder) { free(holder->data); }

int main(int argc, char** argv) {
  _Alignas(16) char local[256] = {0};
  const int on_heap = !is_mode(argc, argv, "stack") && !is_mode(argc, argv, "static");
  char* pointer = is_mode(argc, argv, "stack") ? local + 64 : table + 64;
  if (is_mode(argc, argv, "middle-of-large")) {
    pointer = (char*)opaque(calloc(1, 1 << 20)) + 300000;
  } else if (on_heap) {
    pointer = (char*)opaque(calloc(1, 256)) + 64;
  }
  announce("pointer", pointer, on_heap ? bound("calloc") : NULL);
  if (is_mode(argc, argv, "realloc")) return opaque(realloc(opaque(pointer), 4096)) == NULL;
  struct Holder holder = {pointer};
  if (is_mode(argc, argv, "member")) release(&holder);
  free(opaque(pointer));
  return 0;
}
