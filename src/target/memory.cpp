#include "target/memory.h"

#include <elf.h>

#include <algorithm>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxCachedPages = 4096;
constexpr std::uint64_t kScanBlock = 64 * kPageSize;

bool is_device(std::string_view path) {
  return (path.starts_with("/dev/") && !path.starts_with("/dev/shm/") && path != "/dev/zero") ||
         path.starts_with("/sys/");
}

}  // namespace

Memory::Memory(Target& target)
    : target_(target),
      architecture_(*target.state().architecture),
      page_size_(architecture().page_sizes.front()) {
  const auto stated = target.state().auxiliary_vector.find(AT_PAGESZ);
  if (stated != target.state().auxiliary_vector.end() &&
      contains(architecture().page_sizes, stated->second))
    page_size_ = stated->second;
}

const Mapping* Memory::mapping_at(Address address) const {
  return find_mapping(target_.state().mappings, architecture_.untagged(address));
}

Address Memory::without_tag(Address pointer) const {
  const Address plain = architecture_.untagged(pointer);
  return plain != pointer && mapping_at(plain) != nullptr ? plain : pointer;
}

// A library that needs an executable stack splits its mapping, near the top. The kernel keeps a gap
// below the stack, and the program's name is the last thing on the stack.
Range Memory::main_stack() const {
  const auto mapping_of = [&](std::uint64_t type) {
    const auto found = target_.state().auxiliary_vector.find(type);
    return found != target_.state().auxiliary_vector.end() ? mapping_at(Address(found->second))
                                                           : nullptr;
  };
  const Mapping* middle = mapping_of(AT_RANDOM);
  if (middle == nullptr) return {};
  Range stack = middle->range;
  const Mapping* below = mapping_at(stack.start - 1);
  if (below != nullptr && below->writable && below->path.empty()) stack.start = below->range.start;
  const Mapping* top = mapping_of(AT_EXECFN);
  if (top != nullptr && top->range.start == stack.end) stack.end = top->range.end;
  return stack;
}

bool Memory::may_touch(const Mapping* mapping) const {
  if (mapping == nullptr || !mapping->readable) return false;
  return target_.state().dumped_at || !is_device(mapping->path);
}

void Memory::forget() {
  pages_.clear();
  room_.release();
  last_page_ = {};
}

Bytes Memory::rest_of_page(Address address) {
  if (pages_.size() >= kMaxCachedPages) forget();
  address = architecture_.untagged(address);
  last_start_ = address.align_down(kPageSize);
  const auto [page, is_new] = pages_.try_emplace(last_start_.value());
  if (is_new && may_touch(mapping_at(last_start_))) {
    const Buffer buffer(static_cast<char*>(room_.allocate(kPageSize)), kPageSize);
    page->second = buffer.first(target_.read(last_start_, buffer));
  }
  last_page_ = page->second;
  return slice(last_page_, address - last_start_);
}

std::size_t Memory::read_some(Address address, Buffer buffer) {
  std::size_t done = 0;
  while (done < buffer.size()) {
    const Bytes part = slice(rest_of_page(address + done), 0, buffer.size() - done);
    if (part.empty()) break;
    std::memcpy(buffer.data() + done, part.data(), part.size());
    done += part.size();
  }
  return done;
}

std::size_t Memory::read_once(Address address, Buffer buffer) {
  const Mapping* mapping = mapping_at(address);
  if (!may_touch(mapping)) return 0;
  address = architecture_.untagged(address);
  return target_.read(address, buffer.first(std::min(buffer.size(), mapping->range.end - address)));
}

std::optional<std::string> Memory::string(Address address, std::size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const Bytes part = slice(rest_of_page(address + text.size()), 0, limit - text.size());
    if (part.empty()) return std::nullopt;
    const std::string_view piece = load_string(part);
    text += piece;
    if (piece.size() < part.size()) break;
  }
  return text;
}

void Memory::scan(Range range, const WordVisitor& visit) {
  const std::vector<Mapping>& mappings = target_.state().mappings;
  std::string block;
  auto mapping = std::partition_point(mappings.begin(), mappings.end(), [&](const Mapping& each) {
    return each.range.end <= range.start;
  });
  for (; mapping != mappings.end() && mapping->range.start < range.end; ++mapping) {
    if (!may_touch(&*mapping)) continue;
    const Address end = std::min(range.end, mapping->range.end);
    Address at = std::max(range.start, mapping->range.start).align_up(kWordSize);
    while (at < end) {
      block.resize(std::min(end - at, kScanBlock));
      const std::size_t count = target_.read(at, block);
      for (std::size_t offset = 0; offset + kWordSize <= count; offset += kWordSize) {
        if (!visit(at + offset, *load<std::uint64_t>(block, offset))) return;
      }
      if (count < block.size()) break;  // A core lacks a mapping from some point to its end.
      at += count;
    }
  }
}

}  // namespace mpiwhy
