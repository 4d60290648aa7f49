// The types and globals that kinds.c shares with its second translation unit, grid.c.
#pragma once

#include <stdint.h>

typedef double real;
typedef real coordinate;

enum boundary { PERIODIC, DIRICHLET = 4, OUTFLOW = -2 };

struct cell {
  int id;
  real density;
  struct cell* next;
};

struct grid {
  int32_t points[2];
  struct {
    coordinate low, high;
  } extent;
  struct {
    short ghosts;
    union {
      float weight;
      uint32_t weight_bits;
    };
  };
  unsigned is_refined : 1;
  int level_shift : 5;
  uint64_t cell_count : 40;
  enum boundary edge;
  char label[12];
  struct cell* first;
};

extern long total_steps;
extern double gravity[3];
extern const char* case_name;
extern struct cell ghost_cell;
extern _Thread_local int thread_sweeps;
// Null, which only grid.c knows.
extern volatile double* residual_log;

// The optimizer cannot see through these, so their arguments stay alive and their results unknown.
void keep(const void* object);
void record(double value);
long opaque(long value);
double opaque_real(double value);
