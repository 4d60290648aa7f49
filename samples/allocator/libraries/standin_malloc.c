/* A small allocator that stands in for an MPI library that exports malloc. Like MVAPICH2 2.3.3's,
 * it lacks aligned_alloc, __libc_memalign and operator new. It is a test double: do not use it. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { kClasses = 48, kAlignment = 16, kPage = 4096, kRegion = 1 << 20 };

struct Pool {
  pthread_mutex_t lock;
  char* next;
  char* end;
  void* free_blocks[kClasses]; /* list i holds blocks of at least 2^i bytes */
};

struct Header {
  size_t capacity;
  struct Pool* pool;
};

static struct Pool the_pool = {PTHREAD_MUTEX_INITIALIZER, NULL, NULL, {NULL}};

static struct Header* header_of(void* block) { return (struct Header*)block - 1; }

static int class_of(size_t size) { return size <= kAlignment ? 4 : 64 - __builtin_clzl(size - 1); }

static void* carve(struct Pool* pool, size_t capacity, size_t alignment) {
  const size_t needed = sizeof(struct Header) + alignment + capacity;
  if ((size_t)(pool->end - pool->next) < needed) {
    const size_t size = needed + kRegion;
    char* region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return NULL;
    pool->next = region;
    pool->end = region + size;
  }
  char* block = pool->next + sizeof(struct Header);
  block += -(uintptr_t)block % alignment;
  *header_of(block) = (struct Header){capacity, pool};
  pool->next = block + capacity;
  return block;
}

static void* take(size_t size, size_t alignment) {
  void* block = NULL;
  if (size < (size_t)1 << (kClasses - 1)) {
    const int size_class = class_of(size);
    pthread_mutex_lock(&the_pool.lock);
    block = alignment <= kAlignment ? the_pool.free_blocks[size_class] : NULL;
    if (block != NULL) {
      the_pool.free_blocks[size_class] = *(void**)block;
    } else {
      block = carve(&the_pool, (size_t)1 << size_class,
                    alignment < kAlignment ? kAlignment : alignment);
    }
    pthread_mutex_unlock(&the_pool.lock);
  }
  if (block == NULL) errno = ENOMEM;
  return block;
}

/* A foreign block has no pool in its header, so this is where it crashes. */
static __attribute__((noinline)) void give_back(struct Pool* pool, void* block) {
  pthread_mutex_lock(&pool->lock);
  void** list = &pool->free_blocks[class_of(header_of(block)->capacity)];
  *(void**)block = *list;
  *list = block;
  pthread_mutex_unlock(&pool->lock);
}

void* malloc(size_t size) { return take(size, kAlignment); }

void free(void* block) {
  if (block != NULL) give_back(header_of(block)->pool, block);
}

void* calloc(size_t count, size_t size) {
  size_t bytes = 0;
  void* block = take(__builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes, kAlignment);
  return block == NULL ? NULL : memset(block, 0, bytes);
}

void* realloc(void* block, size_t size) {
  if (block != NULL && header_of(block)->capacity >= size) return block;
  void* larger = take(size, kAlignment);
  if (larger != NULL && block != NULL) {
    memcpy(larger, block, header_of(block)->capacity);
    give_back(header_of(block)->pool, block);
  }
  return larger;
}

void* memalign(size_t alignment, size_t size) { return take(size, alignment); }

void* valloc(size_t size) { return take(size, kPage); }

int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = take(size, alignment);
  return *block == NULL ? ENOMEM : 0;
}

size_t malloc_usable_size(void* block) { return block == NULL ? 0 : header_of(block)->capacity; }
