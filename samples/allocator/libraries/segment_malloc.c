/* A test double of allocators such as mimalloc and rpmalloc. It finds a block's header by rounding
 * the address down, and only a page of records remembers its segment. It never reuses a block. */
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

enum { kSegmentSize = 1 << 28, kFirstBlock = 128 };

struct Segment {
  size_t used;
  void* freed;
};

static struct Segment** records;

static void* map(size_t size, int protection) {
  return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static struct Segment* segment_of(char* block) {
  return (struct Segment*)(block - (uintptr_t)block % kSegmentSize);
}

void* plugin_allocate(size_t size) {
  if (records == NULL) {
    records = map(4096, PROT_READ | PROT_WRITE);
    records[0] = segment_of((char*)map(2 * (size_t)kSegmentSize, PROT_NONE) + kSegmentSize);
    mprotect(records[0], 1 << 20, PROT_READ | PROT_WRITE);
    records[0]->used = kFirstBlock;
  }
  records[0]->used += size;
  return (char*)records[0] + records[0]->used - size;
}

void plugin_release(void* block) {
  struct Segment* segment = segment_of(block);
  __asm__("" : "+r"(segment));
  *(void**)block = segment->freed;
  segment->freed = block;
}
