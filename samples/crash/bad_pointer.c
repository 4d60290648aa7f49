/* Faults that no allocator has a part in.
 *
 *   bad_pointer null-read|null-write|null-call|null-strlen|unmapped|read-only|garbage|smashed
 *   bad_pointer misaligned|garbage-callback
 */
#include <sys/mman.h>

#include "truth.h"

static __attribute__((noinline)) long load(const void* address) {
  announce("address", address, NULL);
  return *(const volatile long*)address;
}

static __attribute__((noinline)) void store(void* address) {
  announce("address", address, NULL);
  *(volatile long*)opaque(address) = 1;
}

static __attribute__((noinline)) void overrun_local_array(size_t length) {
  char name[16];
  memset(opaque(name), 'A', length);
  opaque(name);
}

/* x86-64 needs a vector to be aligned, and AArch64 an atomic variable. */
static void store_aligned(void* address) {
#ifdef __aarch64__
  __atomic_store_n((long*)opaque(address), 0, __ATOMIC_RELEASE);
#else
  typedef float Vector __attribute__((vector_size(16)));
  *(volatile Vector*)opaque(address) = (Vector){0};
#endif
}

int main(int argc, char** argv) {
  char* null = opaque(NULL);
  if (is_mode(argc, argv, "null-read")) load(null + 24);
  if (is_mode(argc, argv, "null-write")) store(null + 8);
  if (is_mode(argc, argv, "null-call")) ((void (*)(void))(void*)null)();
  if (is_mode(argc, argv, "null-strlen")) return (int)strlen(null) + 1;
  if (is_mode(argc, argv, "read-only")) store("a constant string");
  if (is_mode(argc, argv, "garbage")) load(null + 0x4142434445464748);
  if (is_mode(argc, argv, "garbage-callback")) /* just past the end of x86-64's addresses */
    qsort(argv, 2, sizeof *argv, (int (*)(const void*, const void*))(void*)(null + 0x814243444546));
  if (is_mode(argc, argv, "smashed")) overrun_local_array((size_t)argc * 40);
  if (is_mode(argc, argv, "misaligned")) store_aligned((char*)malloc(64) + 12);
  if (is_mode(argc, argv, "unmapped")) {
    const size_t page = (size_t)getpagesize();
    char* pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + page, page);
    store(pages + page);
  }
  return 0;
}
