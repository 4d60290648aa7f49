// The same gap, reached from C++: libstdc++ builds aligned new on aligned_alloc, and delete on
// free.
//
//   LD_PRELOAD=libstandin.so aligned_new
#include <array>

#include "truth.h"

namespace solver {

struct alignas(64) Tile {
  std::array<double, 64> values;
};

[[gnu::always_inline]] inline void discard(Tile* tile) { delete tile; }

}  // namespace solver

int main() {
  auto* tile = new solver::Tile;
  announce("pointer", tile, bound("aligned_alloc"));
  opaque(tile);
  solver::discard(tile);
  return 0;
}
