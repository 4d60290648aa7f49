// Stores through a null pointer while variables of every kind that C has are alive, for
// `mpiwhy print`. Build it with grid.c. It takes no arguments.
#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "grid.h"

#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

// Small enough to travel in registers, one of each class.
struct sample {
  long index;
  double height;
};

typedef union {
  double number;
  int64_t bits;
} pun;

static double tolerance = 1e-3;
static struct sample worst = {3, 0.5};
static _Thread_local double thread_time;
int slot = 100;  // An argument hides it.

INLINE void log_residual(double residual, int slot) {
  const int slot_width = 2;
  residual_log[slot * slot_width] = residual;
}

NOINLINE double relax(const double* row, int length, double omega, float damping,
                      struct sample peak) {
  static int relax_calls;
  relax_calls += 7;
  keep(&relax_calls);
  double sum = 0;
  for (int column = 0; column < length; column++) sum += row[column];
  double mean = sum / length;
  float damped = damping * (float)omega;
  long twice_length = 2L * length;
  log_residual(mean, length - 4);
  record(sum * omega + damped + peak.height * (double)peak.index);
  return mean + (double)twice_length;
}

NOINLINE double smooth(int rows, int columns, double omega_start, long seed) {
  double line[columns];
  int counts[rows][columns];
  for (int y = 0; y < rows; y++) {
    for (int x = 0; x < columns; x++) {
      line[x] = 0.1 * (x + 1);
      counts[y][x] = 10 * y + x;
    }
  }
  keep(counts);
  struct sample highest = {opaque(seed), opaque_real(2.75)};
  long pass = opaque(12);
  long spent = opaque(77);  // Dead by the time of the call.
  record((double)spent);
  int depth = (int)opaque(2);
  double result = 0;
  {
    int depth = (int)opaque(3);
    result = relax(line, columns, omega_start * 1.5, 0.3F, highest);
    record(depth);
  }
  return result + (double)(pass + highest.index + depth);
}

INLINE double cycle(int level, const struct grid* coarse) {
  int coarse_rows = coarse->points[0] / level;
  const double safety = 0.9;
  return safety * smooth(coarse_rows, coarse->points[1], opaque_real(1.1), 41) + level;
}

// Only the caller still knows `restart` and `order` at the time of the call.
NOINLINE double advance(struct grid* mesh, long restart, int order, enum boundary inlet,
                        bool is_verbose) {
  record((double)(restart + order));
  int8_t tiny = (int8_t)opaque(-100);
  uint8_t octet = (uint8_t)opaque(200);
  int16_t offset = (int16_t)opaque(-30000);
  uint16_t port = (uint16_t)opaque(65000);
  uint32_t mask = (uint32_t)opaque(4000000000);
  int64_t balance = opaque(INT64_MIN);
  unsigned long long checksum = (unsigned long long)opaque(-2);
  char scheme = (char)opaque('A');
  float courant = (float)opaque_real(0.7);
  long double energy = opaque_real(1) / 3.0L;
  double complex mode = opaque_real(1.5) - opaque_real(0.1) * I;
  const int stages = -4;
  double change = 1;
  change *= cycle((int)opaque(2), mesh);
  record(tiny + octet + offset + port + scheme + inlet + is_verbose + stages);
  record((double)mask + (double)balance + (double)checksum + courant);
  record((double)(energy * change) + creal(mode) * cimag(mode));
  return change;
}

NOINLINE void simulate(const char* title, double (*filter)(double)) {
  struct cell* cells = calloc(2, sizeof *cells);
  if (!cells) return;
  cells[0] = (struct cell){1, 1.25, &cells[1]};
  cells[1] = (struct cell){2, 998.2, NULL};
  struct grid fine = {.points = {6, 5},
                      .extent = {-1.5, 1e300},
                      .ghosts = 2,
                      .weight = 0.1F,
                      .is_refined = 1,
                      .level_shift = -3,
                      .cell_count = 1ULL << 36,
                      .edge = OUTFLOW,
                      .label = "fine",
                      .first = cells};
  float stencil[2][3] = {{1, -2, 1}, {0.25F, 0.5F, 1e-40F}};
  struct sample probes[2] = {{10, -0.0}, {20, 5e-324}};
  const char* field_names[2] = {"pressure", "velocity"};
  char unterminated[3] = {'x', 'y', 'z'};
  const char* no_name = NULL;
  int iterations = 250;
  int* counter = &iterations;
  int** counter_handle = &counter;
  void* workspace = cells;
  pun punned = {.number = -2.5};
  double diverged = opaque_real(NAN);
  double unbounded = opaque_real(-INFINITY);
  float complex phase = (float)opaque_real(0.1) + 2 * I;
  enum boundary unnamed_edge = (enum boundary)opaque(9);
  keep(stencil);
  keep(probes);
  keep(field_names);
  keep(unterminated);
  keep(&counter_handle);
  keep(&punned);
  keep(&phase);
  record(filter(advance(&fine, 123456789012, 3, DIRICHLET, true)));
  record(diverged + unbounded + unnamed_edge);
  keep(title);
  keep(no_name);
  free(workspace);
}

int main(void) {
  tolerance = opaque_real(1e-12);
  worst.height = opaque_real(6.02e23);
  thread_time = opaque_real(0.015625);
  thread_sweeps += 8;
  total_steps++;
  simulate("heat equation", opaque_real);
  record(tolerance + worst.height + (double)worst.index + thread_time);
  return 0;
}
