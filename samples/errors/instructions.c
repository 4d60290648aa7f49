/* Instructions that the processor refuses. The tests find each line by the name in its comment.
 *
 *   instructions MODE
 */
#undef NDEBUG
#include <assert.h>
#include <fenv.h>
#include <float.h>
#include <limits.h>

#include "truth.h"

/* Only AMD's processors of 2011 to 2016 have XOP. An SME instruction needs a mode of its own. */
#ifdef __aarch64__
#define RARE_INSTRUCTION ".inst 0xc00800ff"
#else
#define RARE_INSTRUCTION "vprotd $1, %xmm0, %xmm0"
#endif

static volatile int zero = 0;
static volatile int minus_one = -1;
static volatile int least = INT_MIN;
static volatile double none = 0;
static volatile double huge = DBL_MAX;

int main(int argc, char** argv) {
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  if (is_mode(argc, argv, "divide")) return argc / zero;              /* divide */
  if (is_mode(argc, argv, "quotient")) return least / minus_one;      /* quotient */
  if (is_mode(argc, argv, "invalid")) return (int)(none / none);      /* invalid */
  if (is_mode(argc, argv, "infinite")) return (int)(argc / none);     /* infinite */
  if (is_mode(argc, argv, "overflow")) return (int)(huge * huge);     /* overflow */
  if (is_mode(argc, argv, "trap")) __builtin_trap();                  /* trap */
  if (is_mode(argc, argv, "xop")) __asm__ volatile(RARE_INSTRUCTION); /* xop */
  if (is_mode(argc, argv, "assert")) assert(zero > 0);                /* assert */
  return 0;
}
