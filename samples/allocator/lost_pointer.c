/* A block from an allocator's own interface goes to libc's free, in a way that leaves no copy of
 * the pointer in free or in its caller. The last five only look like that: they free something else
 * while the other allocator has a live block.
 *
 *   lost_pointer MODE libmimalloc.so.2 mi_malloc
 *   lost_pointer MODE libtbbmalloc.so.2 scalable_malloc
 *   lost_pointer MODE libtcmalloc_minimal.so.4 tc_malloc
 *
 *   MODE: passed-on|tail-calls|new-thread|mapped-flag|gone
 *         passed-on-stack|gone-static|gone-middle|gone-untraced|own-twice
 */
#include <pthread.h>

#include "truth.h"

#define APART __attribute__((noinline))

enum { kSize = 3072 };

void* (*allocate)(size_t);
_Alignas(16) char table[256];
char* volatile mailbox;

APART void release(char* p) {
  free(p);
  puts("x");
}

APART void release_last(char* p) { free(opaque(p)); }

APART void apply(void (*function)(char*), char* p) { function(p); }

void (*volatile hook)(char*) = release_last;

/* glibc takes the end of the block before for this one's header. */
APART char* make(int fill) {
  for (int i = 0; i < 2; ++i) opaque(memset(allocate(kSize), fill, kSize));
  char* block = memset(allocate(kSize), fill, kSize);
  for (int i = 0; i < 2; ++i) opaque(memset(allocate(kSize), fill, kSize));
  announce("pointer", block, allocate);
  return block;
}

APART char* take_mail(void) {
  char* pointer = mailbox;
  mailbox = NULL;
  return pointer;
}

APART char* either(int which) {
  announce("pointer", table + (which ? 64 : 128), NULL);
  return table + (which ? 64 : 128);
}

APART char* past_header(void) { return (char*)calloc(1, 256) + 64; }

/* No trace can see through this, as none can through a hash table. */
APART char* scrambled(char* pointer) {
  volatile unsigned long bits = ~(unsigned long)pointer;
  return (char*)~bits;
}

static void* on_thread(void* unused) {
  free(scrambled(take_mail()));
  return opaque(unused);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  allocate = (void* (*)(size_t))require(dlsym(require(dlopen(argv[2], RTLD_NOW)), argv[3]));
  _Alignas(16) char local[256] = {0};
  char* block = make(0);
  if (is_mode(argc, argv, "passed-on-stack")) announce("pointer", block = local + 64, NULL);
  if (is_mode(argc, argv, "passed-on") || is_mode(argc, argv, "passed-on-stack")) release(block);
  if (is_mode(argc, argv, "tail-calls")) apply(hook, block);
  if (is_mode(argc, argv, "new-thread")) {
    pthread_t thread;
    mailbox = block;
    pthread_create(&thread, NULL, on_thread, NULL);
    pthread_join(thread, NULL);
  }
  if (is_mode(argc, argv, "mapped-flag")) free(scrambled(make(0x72)));
  if (is_mode(argc, argv, "gone")) free(make(0));
  if (is_mode(argc, argv, "gone-static")) free(either(argc > 9));
  if (is_mode(argc, argv, "gone-middle")) free(past_header());
  if (is_mode(argc, argv, "gone-untraced")) free(scrambled(table + 64));
  if (is_mode(argc, argv, "own-twice")) {
    char* own = malloc(100);
    char* again = opaque(own);
    announce("pointer", own, bound("malloc"));
    free(own);
    release(again);
  }
  return opaque(block) == NULL;
}
