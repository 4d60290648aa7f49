#include "values/place.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxBytesRead = 1U << 20U;  // at once

// A core lacks the constants, which are in the module's file.
std::string read_memory(Process& process, Address address, std::uint64_t size) {
  std::string bytes(size, '\0');
  if (process.memory().read_some(address, bytes) == size) return bytes;
  const Bytes constant = slice(process.constant_bytes(address), 0, size);
  if (constant.size() != size) throw UnreadableMemory({address, address + size});
  return std::string(as_text(constant));
}

}  // namespace

std::optional<Address> Place::address() const {
  return pieces_.size() == 1 && pieces_[0].size == kWhole ? pieces_[0].address : std::nullopt;
}

std::optional<ImplicitPointer> Place::implicit_pointer() const {
  return pieces_.empty() ? std::nullopt : pieces_[0].pointer;
}

Place Place::from(std::int64_t offset) const {
  auto skipped = static_cast<std::uint64_t>(offset);
  if (const auto start = address()) return at(*start + skipped);
  if (offset < 0) return unknown(kOptimizedOut);
  std::vector<Piece> rest;
  for (Piece piece : pieces_) {
    if (skipped >= piece.size) {
      skipped -= piece.size;
      continue;
    }
    if (piece.size != kWhole) piece.size -= skipped;
    if (piece.address) *piece.address += skipped;
    piece.bytes.erase(0, skipped);
    if (skipped != 0) piece.pointer.reset();
    skipped = 0;
    rest.push_back(std::move(piece));
  }
  return Place(std::move(rest));
}

std::string Place::read(Process& process, std::uint64_t size) const {
  if (size > kMaxBytesRead) throw Error("its size is {} bytes, which cannot be right", size);
  std::string bytes;
  for (const Piece& piece : pieces_) {
    const std::uint64_t wanted = std::min(size - bytes.size(), piece.size);
    if (wanted == 0) break;
    if (!piece.unknown_because.empty()) throw Error("{}", piece.unknown_because);
    if (!piece.address && piece.bytes.size() < wanted) break;
    bytes += piece.address ? read_memory(process, *piece.address, wanted)
                           : piece.bytes.substr(0, wanted);
  }
  if (bytes.size() != size) throw Error("{}", kOptimizedOut);
  return bytes;
}

std::uint64_t Place::read_number(Process& process, std::uint64_t size) const {
  std::uint64_t number = 0;
  if (size > sizeof number) throw Error("it is a number of over 64 bits");
  read(process, size).copy(buffer_of(number).data(), size);
  return number;
}

std::int64_t sign_extended(std::uint64_t number, std::uint64_t bits) {
  if (bits == 0 || bits >= 64) return static_cast<std::int64_t>(number);
  return static_cast<std::int64_t>(number << (64 - bits)) >> (64 - bits);
}

}  // namespace mpiwhy
