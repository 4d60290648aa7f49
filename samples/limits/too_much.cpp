// It allocates until operator new throws, and nobody catches that.
#include <array>
#include <list>
#include <memory>

int main() {
  using Piece = std::array<char, 1U << 20U>;
  constexpr int kMaxPieces = 4096;
  std::list<std::unique_ptr<Piece>> pieces;
  for (int i = 0; i < kMaxPieces; ++i) pieces.push_back(std::make_unique_for_overwrite<Piece>());
}
