// Where a value is: in memory, or in pieces from registers and constants.
#pragma once

#include <vector>

#include "image/dwarf_scopes.h"
#include "process/process.h"

namespace mpiwhy {

inline constexpr std::string_view kOptimizedOut = "it is optimized out";

class UnreadableMemory : public Error {
 public:
  explicit UnreadableMemory(Range wanted)
      : Error("the memory at {} cannot be read", wanted.start), range(wanted) {}
  Range range;
};

// A pointer that was optimized away, though what it pointed to is known.
struct ImplicitPointer {
  Dwarf_Die variable;
  std::uint64_t offset = 0;
};

struct Piece {
  std::uint64_t size = 0;
  std::optional<Address> address;
  std::string bytes;  // may be fewer than `size`
  std::optional<ImplicitPointer> pointer;
  std::string unknown_because;
};

class Place {
 public:
  Place() = default;
  explicit Place(std::vector<Piece> pieces) : pieces_(std::move(pieces)) {}
  static Place at(Address address) { return Place({{kWhole, address}}); }
  static Place holding(Bytes bytes) { return Place({{kWhole, {}, std::string(as_text(bytes))}}); }
  static Place unknown(std::string_view why) {
    return Place({{kWhole, {}, {}, {}, std::string(why)}});
  }

  // Set if all of it is in memory.
  std::optional<Address> address() const;
  std::optional<ImplicitPointer> implicit_pointer() const;
  const std::vector<Piece>& pieces() const { return pieces_; }

  // The rest, from this offset on.
  Place from(std::int64_t offset) const;

  // Throws unless every byte is known.
  std::string read(Process& process, std::uint64_t size) const;
  // Of up to 8 bytes, without a sign.
  std::uint64_t read_number(Process& process, std::uint64_t size) const;

  static constexpr std::uint64_t kWhole = UINT64_MAX;

 private:
  std::vector<Piece> pieces_;
};

std::int64_t sign_extended(std::uint64_t number, std::uint64_t bits);

}  // namespace mpiwhy
