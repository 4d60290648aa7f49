/* Follows a null pointer after mapping a file so often that the kernel leaves the list of mapped
 * files out of its core.
 *
 *   many_mappings
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "truth.h"

int main(void) {
  char name[251] = {0};
  memset(name, 'n', sizeof name - 1);
  const int file = open(name, O_RDWR | O_CREAT, 0600);
  unlink(name);
  for (int i = 0; i < 20000; ++i) opaque(mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0));
  return (int)strlen(opaque(NULL)) + 1;
}
