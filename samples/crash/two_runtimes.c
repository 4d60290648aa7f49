/* Loads the libraries that it is given, as two Python packages might, and then gives up.
 *
 *   two_runtimes libgomp.so.1 libomp.so.5
 */
#include "truth.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) require(dlopen(argv[i], RTLD_LAZY));
  abort();
}
