// The second translation unit of kinds.c.
#include "grid.h"

long total_steps = 5000000000;
double gravity[3] = {0, 0.1, -9.81};
const char* case_name = "lid-driven cavity";
struct cell ghost_cell = {-1, 1e-08, 0};
_Thread_local int thread_sweeps = 1;
volatile double* residual_log;

static unsigned record_count;

void keep(const void* object) { record_count += object != 0; }
void record(double value) { record_count += value > 0; }
long opaque(long value) { return value; }
double opaque_real(double value) { return value; }
