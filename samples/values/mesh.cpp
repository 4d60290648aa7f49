// The second translation unit of kinds.cpp.
#include "mesh.h"

namespace mesh {

int Partition::count = 16;
long element_count = 5000000000;
Partition local_partition = {.owner = 3, .center = {.x = 0.1, .y = -7.5}};
thread_local int thread_assemblies = 1;
volatile double* residual_log;
float limits::aspect_ratio = 12.3F;

}  // namespace mesh

static unsigned record_count;

void keep(const void* object) { record_count += object != nullptr; }
void record(double value) { record_count += value > 0; }
int opaque(int value) { return value; }
double opaque(double value) { return value; }
