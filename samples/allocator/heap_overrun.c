/* A write past the end of a block. The crash comes later, inside free or malloc.
 *
 *   heap_overrun free-next|free-same|malloc|before-large
 */
#include "truth.h"

enum { kSize = 2000 };

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "before-large")) {
    double* large = opaque(malloc(1 << 20));
    large[-1] = 1.0;
    free(opaque(large));
  }
  char* first = malloc(kSize);
  if (is_mode(argc, argv, "malloc")) {
    memset(opaque(first), 'x', kSize + 32);
    return opaque(malloc(kSize)) == NULL;
  }
  char* second = opaque(malloc(kSize));
  opaque(malloc(kSize));
  char* victim = is_mode(argc, argv, "free-next") ? second : first;
  announce("pointer", victim, bound("malloc"));
  memset(opaque(first), 'y', kSize + 16);
  free(opaque(victim));
  return 0;
}
