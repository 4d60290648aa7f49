/* Holds blocks of mimalloc's that its own query may disown, and their neighbours, and waits. It
 * touches none of them. With "free", it gives the huge one to libc's free.
 *
 *   huge_block libmimalloc.so.2 [free]
 */
#include <sys/mman.h>
#include <sys/prctl.h>

#include "truth.h"

static const size_t kHuge = (size_t)3 << 30;
enum { kPage = 4096, kLarge = 200 << 20, kMaxPagesTried = 1 << 16 };

/* The first page after the block that nobody has. */
static void* map_behind(char* end) {
  char* page = end + (kPage - (size_t)end % kPage) % kPage;
  for (int tried = 0; tried < kMaxPagesTried; ++tried, page += kPage) {
    if (mmap(page, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
             -1, 0) == page)
      return page;
  }
  return mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  alarm(240);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  void* library = require(dlopen(argv[1], RTLD_NOW));
  char* (*allocate)(size_t) = require(dlsym(library, "mi_malloc"));
  char* huge = require(allocate(kHuge));
  announce("huge", huge, allocate);
  announce("middle", huge + kHuge / 2, allocate);
  announce("last", huge + kHuge - 8, allocate);
  announce("behind", map_behind(huge + kHuge), NULL);
  announce("in_large", allocate(kLarge) + kLarge - 8, allocate);
  announce("small", allocate(100), allocate);
  announce("libcs", malloc(kLarge), malloc);
  if (argc > 2) free(huge);
  dprintf(STDOUT_FILENO, "ready=1\n");
  for (;;) pause();
}
