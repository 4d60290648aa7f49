/* A test double for a slow file system. Once the program runs, each of the next 16 libraries that
 * it opens takes a quarter of a second. Open MPI opens dozens in MPI_Init.
 *
 *   mpirun -n 2 env LD_AUDIT=./libslow_files.so ./app
 */
#include <link.h>
#include <unistd.h>

static int slow_openings;

unsigned la_version(unsigned version) { return version; }

void la_preinit(uintptr_t* cookie) {
  (void)cookie;
  slow_openings = 16;
}

unsigned la_objopen(struct link_map* library, Lmid_t space, uintptr_t* cookie) {
  (void)library, (void)space, (void)cookie;
  if (slow_openings-- > 0) usleep(250000);
  return 0;
}
