// new and free come from different libraries: the first preload has no operator new, the second
// has. Freeing what new gave is a bug that goes unnoticed for as long as one allocator serves both.
//
//   LD_PRELOAD="libstandin.so libtcmalloc_minimal.so.4" new_and_free
#include "truth.h"

int main() {
  char* text = new char[100];
  announce("pointer", text, bound("_Znam"));
  free(opaque(text));  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): that is the bug
  return 0;
}
