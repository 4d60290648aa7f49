// The types and globals that kinds.cpp shares with its second translation unit, mesh.cpp.
#pragma once

namespace mesh {

enum class Shape : unsigned char { kTriangle = 3, kHexahedron = 200 };

struct Point {
  double x;
  double y;
};

struct Partition {
  static int count;
  int owner;
  Point center;
};

extern long element_count;
extern Partition local_partition;
extern thread_local int thread_assemblies;
// Null, which only mesh.cpp knows.
extern volatile double* residual_log;

namespace limits {
extern float aspect_ratio;
}  // namespace limits

}  // namespace mesh

// The optimizer cannot see through these, so their arguments stay alive and their results unknown.
void keep(const void* object);
void record(double value);
int opaque(int value);
double opaque(double value);
