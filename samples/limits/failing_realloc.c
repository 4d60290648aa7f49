/* A test double of MVAPICH2's allocator: it has that library's marks, and a realloc that fails for
 * the size of the real defect. It is linked with standin_malloc.c's heap. */
#include <errno.h>
#include <stddef.h>

const char MPIR_Version_string[] = VERSION;
char mvapich2_minfo[8];

void* standin_realloc(void* block, size_t size);

void* realloc(void* block, size_t size) {
  if (size != 308080) return standin_realloc(block, size);
  errno = ENOMEM;
  return NULL;
}
