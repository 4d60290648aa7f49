/* The crash comes after the mistake, and looks like another one.
 *
 *   late_damage twice-then-merge|twice-then-null|write-after-free|overrun-then-null
 *   late_damage number-as-pointer|null-member|heap-hole
 */
#include <stdint.h>
#include <sys/mman.h>

#include "truth.h"

struct Node {
  long values[3];
  struct Node* next;
};

struct Node node;

__attribute__((noinline)) long next_value(const struct Node* from) { return from->next->values[2]; }

/* With the tcache full, glibc compares a small block only with the last one that was freed. */
static void free_twice_unnoticed(void) {
  void* blocks[9];
  for (int i = 0; i < 9; ++i) blocks[i] = opaque(malloc(100));
  void* again = opaque(blocks[8]);
  opaque(malloc(100));
  for (int i = 0; i < 7; ++i) free(blocks[i]);
  free(blocks[8]);
  free(blocks[7]);
  free(again);
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "twice-then-merge")) {
    free_twice_unnoticed();
    opaque(malloc(5000));
  }
  if (is_mode(argc, argv, "twice-then-null")) free_twice_unnoticed();
  if (is_mode(argc, argv, "write-after-free")) {
    char* first = opaque(malloc(40));
    char* second = malloc(40);
    char* stale = opaque(second);
    free(first);
    free(second);
    *(volatile uintptr_t*)stale ^= 1;
    for (int i = 0; i < 2; ++i) opaque(malloc(40));
  }
  if (is_mode(argc, argv, "overrun-then-null")) {
    char* block = opaque(malloc(24));
    opaque(malloc(24));
    opaque(memset(block, 'y', 32));
  }
  if (is_mode(argc, argv, "number-as-pointer")) node.next = opaque((void*)1024);
  if (is_mode(argc, argv, "heap-hole")) {
    char* first = opaque(malloc(60000));
    char* second = opaque(malloc(60000));
    opaque(malloc(60000));
    munmap(second + 60000 - (uintptr_t)(second + 60000) % 4096, 2 * 4096);
    free(first);
  }
  return (int)next_value(opaque(&node));
}
