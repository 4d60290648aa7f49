#include "arch/aarch64/idioms.h"

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/registers.h"

namespace mpiwhy::aarch64 {
namespace {

constexpr std::uint64_t kMaxStart = 32 * kInstructionSize;  // of a function

// Past the end it is udf.
Encoding encoding_at(Bytes code, std::uint64_t offset) {
  return load<Encoding>(code, offset).value_or(Encoding());
}

// The offset of the first instruction after a bti or a paciasp.
std::uint64_t first_real(Bytes code) {
  return encoding_at(code, 0).is(kHint) ? kInstructionSize : 0;
}

}  // namespace

// stp x16, x30, [sp, -16]!
bool is_lazy_binder(Bytes code) { return encoding_at(code, first_real(code)).word == 0xa9bf7bf0; }

// mov x8, 139; svc 0
bool is_signal_return(Bytes code) { return load<std::uint64_t>(code) == 0xd4000001'd2801168; }

// stp x29, x30, [sp, -SIZE]!; mov x29, sp
std::optional<FramePrologue> frame_prologue(Bytes function) {
  const std::uint64_t start = first_real(function);
  const Encoding store = encoding_at(function, start);
  if (!store.is({0xffc07fff, 0xa9807bfd}) ||
      encoding_at(function, start + kInstructionSize).word != 0x910003fd)
    return std::nullopt;
  return FramePrologue{start + 2 * kInstructionSize, -store.signed_field(15, 7) * kWordSize};
}

// adrp REGISTER, PAGE; and at any distance: add OTHER, REGISTER, OFFSET
void scan_for_addresses(Address start, Bytes code, const Architecture::AddressVisitor& visit) {
  std::array<std::optional<Address>, kPc> pages;
  for (std::uint64_t at = 0; const auto each = load<Encoding>(code, at); at += kInstructionSize) {
    if (const auto made = address_made_by(*each, start + at)) {
      pages.at(each->destination()) = made;
      if (each->is(kAdr)) visit(start + at, *made);
    } else if (each->is(kAddImmediate)) {
      if (const auto page = pages.at(each->source()))
        visit(start + at, *page + each->field(10, 12));
      pages.at(each->destination()).reset();
    }
  }
}

// mrs x0, tpidr_el0; sub x0, x0, SIZE
std::optional<std::uint64_t> descriptor_size(Bytes pthread_self) {
  constexpr Pattern kSubtractIntoResult{0xffc0001f, 0xd1000000};
  constexpr std::uint32_t kReturn = 0xd65f03c0;
  for (std::uint64_t at = 0; at < kMaxStart; at += kInstructionSize) {
    const Encoding each = encoding_at(pthread_self, at);
    if (each.word == kReturn) break;
    if (each.is(kSubtractIntoResult)) return each.field(10, 12);
  }
  return std::nullopt;
}

// The count is read by "ldr wA, [count]", and soon comes "add wB, wA, 1".
std::string without_entry_count(Bytes function) {
  constexpr Pattern kLoadInt{0xffc00000, 0xb9400000};
  constexpr Pattern kAddOne{0xfffffc00, 0x11000400};
  constexpr std::uint32_t kSetToZero = 0x52800000;
  constexpr std::uint64_t kSoon = 4 * kInstructionSize;
  std::string patched;
  for (std::uint64_t at = 0; at < kMaxStart; at += kInstructionSize) {
    const Encoding read = encoding_at(function, at);
    for (std::uint64_t later = at; read.is(kLoadInt) && later <= at + kSoon;
         later += kInstructionSize) {
      const Encoding add = encoding_at(function, later);
      if (!add.is(kAddOne) || add.source() != read.destination()) continue;
      patched += as_text(function.first(at).subspan(patched.size()));
      patched += as_text(bytes_of(Encoding{kSetToZero | read.destination()}));
      break;
    }
  }
  return patched;
}

}  // namespace mpiwhy::aarch64
