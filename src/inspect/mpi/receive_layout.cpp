#include "inspect/mpi/receive_layout.h"

#include <bit>

#include "base/containers.h"
#include "snapshot/operation.h"

namespace mpiwhy {
namespace {

using Way = TagPlace::Way;

// Every MPI takes tags up to 32767.
constexpr int kPortableTagBits = 15;
constexpr int kFirstTrialTag = 0x6b53;
constexpr int kTrialTagStep = 0x65;
constexpr int kRoundsWithTag = 3;
constexpr int kRoundsWithAnyTag = kRoundsWithTag - 1;
constexpr int kMaxSourcesTried = 256;
constexpr std::uint64_t kReach =
    384;  // how far a transport's record may extend from a pointer to it
constexpr std::uint64_t kLowestPointer = 1U << 16U;

// What cannot be read at either end is left 0.
template <typename Source>
std::string bytes_in(Source& source, Range range) {
  std::string bytes(range.size(), '\0');
  for (Address at = range.start; at < range.end;) {
    const Address next = std::min(at.align_down(kPageSize) + kPageSize, range.end);
    source.read_some(at, Buffer(bytes).subspan(at - range.start, next - at));
    at = next;
  }
  return bytes;
}

// Counted from `origin`.
std::vector<std::uint64_t> offsets_of_tag(Replica& replica, Address origin, std::uint64_t extent,
                                          int tag) {
  const std::string bytes = bytes_in(replica, {origin - kReach, origin + extent});
  std::vector<std::uint64_t> offsets;
  for (std::uint64_t at = 0; at < bytes.size(); ++at) {
    if (load<std::uint16_t>(bytes, at) == tag) offsets.push_back(at - kReach);
  }
  return offsets;
}

bool may_be_pointer(const Architecture& architecture, Address value) {
  return value.value() >= kLowestPointer && value.is_aligned(kWordSize) &&
         architecture.is_valid_address(value);
}

template <typename Cells, typename Source>
std::optional<Cells> cells_around(Source& source, Address tag) {
  const Address start = tag.align_down(kHalfWord) - sizeof(Cells) / 2;
  if (std::uint16_t low = 0; source.read_some(tag, buffer_of(low)) != sizeof low)
    return std::nullopt;
  // A request may be the first thing in its mapping.
  return load<Cells>(bytes_in(source, {start, start + sizeof(Cells)}));
}

unsigned shift_of(const TagPlace& place) { return place.offset % kHalfWord * 8; }

template <typename Cells>
std::uint64_t word_at(const Cells& cells, std::size_t cell) {
  return cells[cell] | (cell + 1 < cells.size() ? std::uint64_t{cells[cell + 1]} << 32U : 0);
}

template <typename Cells>
Cells without_bits(Cells cells, std::uint64_t bits) {
  cells[cells.size() / 2] &= ~static_cast<std::uint32_t>(bits);
  cells[cells.size() / 2 + 1] &= ~static_cast<std::uint32_t>(bits >> 32U);
  return cells;
}

}  // namespace

ReceiveLayout::ReceiveLayout(Process& process, TrialReceives& trials, std::uint64_t communicator,
                             std::vector<int> peers, bool is_persistent,
                             std::optional<std::uint64_t> contrast)
    : process_(process),
      trials_(trials),
      communicator_(communicator),
      peers_(std::move(peers)),
      is_persistent_(is_persistent) {
  if (peers_.empty()) return;
  // Among these are odd and even ranks, and most likely ranks of this node and of another.
  const int size = static_cast<int>(peers_.size());
  const int own = trials_.own_rank(communicator_).value_or(0);
  for (const int source : {0, 1, size - 2, size - 1, own, own % 2 == 0 ? own + 1 : own - 1}) {
    if (source >= 0 && source < size) add_once(sources_, source);
  }
  sources_.push_back(kAny);
  trials_.drop_unexpected(communicator_);
  learn(contrast);
}

void ReceiveLayout::learn(std::optional<std::uint64_t> contrast) {
  // The order changes, so that no source always has the same neighbours in memory. The first and
  // the last round have tags: early trials get records with an earlier receive's remains, which
  // must not pass for the mark of a pattern.
  std::vector<Trial> trials;
  for (int round = 0; round < kRoundsWithTag + kRoundsWithAnyTag; ++round) {
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      const std::size_t which =
          ((round % 2 == 0 ? i : sources_.size() - 1 - i) + round) % sources_.size();
      const int step = static_cast<int>(which) * kRoundsWithTag + round / 2;
      const int tag = round % 2 == 0 ? kFirstTrialTag + step * kTrialTagStep : kAny;
      const auto object = trials_.post(communicator_, sources_[which], tag, is_persistent_);
      if (!object) return;
      trials.push_back({*object, sources_[which], tag});
    }
  }
  std::set<TagPlace> places;
  for (const Trial& trial : std::span(trials).first(sources_.size())) {
    std::vector<TagPlace> found = search_for_tag(trial);
    const auto has_tag = [&](const TagPlace& each) {
      return each.way == Way::kByBackPointer && cells_of(trial, each);
    };
    if (found.empty() && !any_of(places, has_tag)) found = search_behind_back_pointers(trial);
    places.insert(found.begin(), found.end());
  }
  std::vector<Trial> others;
  for (int round = 0; contrast && round < kRoundsWithTag; ++round) {
    const int tag = kFirstTrialTag + 1 + round;
    if (const auto object = trials_.post(*contrast, kAny, tag, is_persistent_))
      others.push_back({*object, kAny, tag});
  }
  for (const TagPlace& place : places) {
    auto envelope = study(place, trials);

    if (envelope && (!contrast || add_context(*envelope, others)))
      envelopes_.push_back(std::move(*envelope));
  }
}

// `others` are on another communicator. Returns false if no cell shows that.
bool ReceiveLayout::add_context(Envelope& envelope, const std::vector<Trial>& others) {
  const std::optional<Cells>& own = envelope.examples[{kAny, false}];
  std::vector<Cells> seen;
  for (const Trial& trial : others) {
    if (const auto cells = cells_of(trial, envelope.place))
      seen.push_back(without_bits(*cells, envelope.tag_bits));
  }
  if (!own || std::ssize(seen) != kRoundsWithTag) return false;
  bool has_context = false;
  for (const std::size_t cell : envelope.steady) {
    if (seen.front()[cell] == (*own)[cell] ||
        !all_of(seen, [&](const Cells& each) { return each[cell] == seen.front()[cell]; }))
      continue;
    add_once(envelope.telling, cell);
    has_context = true;
  }
  return has_context;
}

std::vector<TagPlace> ReceiveLayout::search_for_tag(const Trial& trial) {
  Replica& replica = trials_.replica();
  const Range own{trial.object.address, trial.object.address + trial.object.size};
  std::vector<TagPlace> places;
  for (const std::uint64_t offset : offsets_of_tag(replica, own.start, own.size(), trial.tag))
    places.push_back({Way::kInRequest, 0, offset});
  if (!places.empty()) return places;
  const std::string bytes = bytes_in(replica, own);
  for (std::uint64_t link = 0; const auto pointer = load<Address>(bytes, link); link += kWordSize) {
    if (!may_be_pointer(process_.architecture(), *pointer) || own.contains(*pointer)) continue;
    for (const std::uint64_t offset : offsets_of_tag(replica, *pointer, kReach, trial.tag))
      places.push_back({Way::kByPointer, link, offset});
  }
  return places;
}

std::vector<Address> ReceiveLayout::pages_of_trials() const {
  std::vector<Address> pages = fruitful_pages_;
  for (const Address page : trials_.replica().touched_pages()) {
    const Mapping* mapping = process_.memory().mapping_at(page);
    if (mapping != nullptr && mapping->writable && process_.module_at(page) == nullptr)
      add_once(pages, page);
  }
  return pages;
}

std::vector<TagPlace> ReceiveLayout::search_behind_back_pointers(const Trial& trial) {
  Replica& replica = trials_.replica();
  std::vector<TagPlace> places;
  for (const Address page : pages_of_trials()) {
    const std::string bytes = bytes_in(replica, {page, page + kPageSize});
    for (std::uint64_t at = 0; const auto pointer = load<Address>(bytes, at); at += kWordSize) {
      const std::uint64_t link = *pointer - trial.object.address;
      if (link >= trial.object.size) continue;
      for (const std::uint64_t offset : offsets_of_tag(replica, page + at, kReach, trial.tag))
        places.push_back({Way::kByBackPointer, link, offset});
    }
  }
  return places;
}

// Nothing unless the trial's tag is there.
std::optional<ReceiveLayout::Cells> ReceiveLayout::cells_of(const Trial& trial,
                                                            const TagPlace& place) {
  Replica& replica = trials_.replica();
  const auto from = [&](Address origin) -> std::optional<Cells> {
    const auto cells = cells_around<Cells>(replica, origin + place.offset);
    if (!cells || trial.tag == kAny) return cells;
    return (word_at(*cells, kTagCell) >> shift_of(place) & UINT16_MAX) ==
                   static_cast<unsigned>(trial.tag)
               ? cells
               : std::nullopt;
  };
  const Address link = trial.object.address + place.link;
  if (place.way == Way::kInRequest) return from(link);
  if (place.way == Way::kByPointer) {
    Address pointer;
    replica.read_some(link, buffer_of(pointer));
    return may_be_pointer(process_.architecture(), pointer) ? from(pointer) : std::nullopt;
  }
  for (const Address page : pages_of_trials()) {
    const std::string bytes = bytes_in(replica, {page, page + kPageSize});
    for (std::uint64_t at = 0; const auto pointer = load<Address>(bytes, at); at += kWordSize) {
      const auto cells = pointer == link ? from(page + at) : std::nullopt;
      if (!cells) continue;
      // What the target has too was left by an earlier receive.
      const auto before = cells_around<Cells>(process_.memory(), page + at + place.offset);
      if (before && word_at(*before, kTagCell) == word_at(*cells, kTagCell) &&
          process_.memory().pointer(page + at) == link)
        continue;
      add_once(fruitful_pages_, page);
      return cells;
    }
  }
  return std::nullopt;
}

std::optional<ReceiveLayout::Envelope> ReceiveLayout::study(const TagPlace& place,
                                                            const std::vector<Trial>& trials) {
  std::map<Pattern, std::vector<Cells>> seen;
  std::set<int> absent;
  for (const Trial& trial : trials) {
    const auto cells = absent.contains(trial.source) ? std::nullopt : cells_of(trial, place);
    if (cells) seen[{trial.source, trial.tag == kAny}].push_back(*cells);
    if (!cells) absent.insert(trial.source);
  }
  std::erase_if(seen, [&](const auto& each) { return absent.contains(each.first.first); });
  if (seen.empty()) return std::nullopt;

  // The tag reaches up to the first bit that something else has set.
  std::uint64_t above = 1ULL << 31U;
  for (const auto& [pattern, all] : seen) {
    for (const Cells& cells : all)
      above |= pattern.second ? 0 : word_at(cells, kTagCell) >> shift_of(place);
  }
  const int width = kPortableTagBits + std::countr_zero(above >> kPortableTagBits);
  Envelope envelope{.place = place, .tag_bits = ((1ULL << width) - 1) << shift_of(place)};

  for (auto& [pattern, all] : seen) {
    // The wildcard itself may be what stands in the tag's place.
    for (Cells& cells : all)
      cells = pattern.second ? cells : without_bits(cells, envelope.tag_bits);
    envelope.examples[pattern] = all.front();
  }
  for (std::size_t cell = 0; cell < kCells; ++cell) {
    std::set<std::uint32_t> values;
    const bool is_steady = all_of(seen, [&](const auto& each) {
      values.insert(each.second.front()[cell]);
      return all_of(each.second,
                    [&](const Cells& cells) { return cells[cell] == each.second.front()[cell]; });
    });
    if (is_steady) envelope.steady.push_back(cell);
    if (is_steady && (values.size() > 1 || cell == kTagCell)) envelope.telling.push_back(cell);
  }
  if (!contains(envelope.telling, kTagCell)) return std::nullopt;
  if (absent.empty() || place.way != Way::kInRequest) return envelope;
  // A request that another transport serves may still hold what an earlier receive left here.
  envelope.marks = find_marks(envelope, trials);
  return envelope.marks.empty() ? std::nullopt : std::optional(envelope);
}

// Flags that are set in the requests that use this place, and in no others; or else the reverse.
std::map<std::uint64_t, char> ReceiveLayout::find_marks(const Envelope& envelope,
                                                        const std::vector<Trial>& trials) {
  std::vector<std::pair<bool, std::string>> objects;
  for (const auto& [object, source, tag] : trials) {
    // A receive from any source may use both transports.
    const bool uses_it = envelope.examples.contains({source, false});
    if (uses_it || source != kAny)
      objects.emplace_back(
          uses_it, bytes_in(trials_.replica(), {object.address, object.address + object.size}));
  }
  std::map<std::uint64_t, char> marks;
  for (const char value : {'\1', '\0'}) {
    for (std::uint64_t at = 0; at < trials.front().object.size; ++at) {
      if (all_of(objects, [&](const auto& each) {
            return load<char>(each.second, at) == (each.first ? value : 1 - value);
          }))
        marks[at] = value;
    }
    if (!marks.empty()) break;
  }
  return marks;
}

const std::optional<ReceiveLayout::Cells>& ReceiveLayout::example(Envelope& envelope,
                                                                  Pattern pattern) {
  const auto [known, is_new] = envelope.examples.try_emplace(pattern);
  const auto [source, has_any_tag] = pattern;
  // Without a tag, nothing would show that this source uses the place.
  if (!is_new || contains(sources_, source) || (has_any_tag && !example(envelope, {source, false})))
    return known->second;
  const int tag = has_any_tag ? kAny : kFirstTrialTag - 1 - source % kMaxSourcesTried;
  const auto object = trials_.post(communicator_, source, tag, is_persistent_);
  known->second = object ? cells_of({*object, source, tag}, envelope.place) : std::nullopt;
  if (known->second && !has_any_tag)
    known->second = without_bits(*known->second, envelope.tag_bits);
  return known->second;
}

// Mostly the source is there as a number: its rank in the communicator, or in the world.
std::vector<int> ReceiveLayout::guess_sources(const Envelope& envelope, const Cells& cells) const {
  std::vector<int> guesses;
  const auto highest = static_cast<unsigned>(*std::max_element(peers_.begin(), peers_.end()));
  for (const std::size_t cell : envelope.telling) {
    std::uint32_t set = 0;
    std::uint32_t clear = 0;
    for (const auto& [pattern, example] : envelope.examples) {
      if (!example || pattern.first == kAny || pattern.second) continue;
      set |= (*example)[cell];
      clear |= ~(*example)[cell];
    }
    if ((set & clear) == 0) continue;
    const std::uint64_t field = word_at(cells, cell) >> std::countr_zero(set & clear);
    const std::uint64_t rank = field & (std::bit_ceil(peers_.size()) - 1);
    if (rank < peers_.size()) add_once(guesses, static_cast<int>(rank));
    const auto in_world = std::find(peers_.begin(), peers_.end(),
                                    static_cast<int>(field & (std::bit_ceil(highest + 1) - 1)));
    if (in_world != peers_.end()) add_once(guesses, static_cast<int>(in_world - peers_.begin()));
  }
  return guesses;
}

// A source counts if a trial receive from it leaves the same bytes, and none from another does.
std::optional<EnvelopeReading> ReceiveLayout::decode(Envelope& envelope, const Cells& cells) {
  const Cells bare = without_bits(cells, envelope.tag_bits);
  std::set<Pattern> fitting;
  const auto try_source = [&](int source) {
    for (const bool has_any_tag : {false, true}) {
      const auto& known = example(envelope, {source, has_any_tag});
      const auto is_same = [&](std::size_t cell) {
        return (*known)[cell] == (has_any_tag ? cells : bare)[cell];
      };
      if (known && all_of(envelope.telling, is_same)) fitting.insert({source, has_any_tag});
    }
  };
  for (const int source : sources_) try_source(source);
  for (const int source : guess_sources(envelope, bare)) try_source(source);
  for (int source = 0;
       fitting.empty() && source < std::min<int>(kMaxSourcesTried, static_cast<int>(peers_.size()));
       ++source)
    try_source(source);

  if (fitting.size() != 1) return std::nullopt;
  const auto [source, has_any_tag] = *fitting.begin();

  // With one example, the bytes may tell only the transport.
  const auto is_other = [&, own = source](const auto& each) {
    return each.second && each.first.first != kAny && each.first.first != own;
  };
  if (source != kAny && sources_.size() <= peers_.size() && !any_of(envelope.examples, is_other))
    return std::nullopt;
  if (has_any_tag) return EnvelopeReading{source, kAny};
  const int tag =
      static_cast<int>((word_at(cells, kTagCell) & envelope.tag_bits) >> shift_of(envelope.place));
  if (tag >> kPortableTagBits == 0) return EnvelopeReading{source, tag};
  // The high bits may be no part of the tag.
  const auto object = trials_.post(communicator_, source, tag, is_persistent_);
  const auto again =
      object ? cells_of({*object, source, tag & UINT16_MAX}, envelope.place) : std::nullopt;
  if (!again ||
      !all_of(envelope.telling, [&](std::size_t cell) { return (*again)[cell] == cells[cell]; }))
    return std::nullopt;
  return EnvelopeReading{source, tag};
}

std::vector<EnvelopeReading> ReceiveLayout::read(RequestObject request, const FindPages& pages) {
  Memory& memory = process_.memory();
  std::vector<EnvelopeReading> readings;
  for (Envelope& envelope : envelopes_) {
    const auto add = [&](Address origin, std::optional<Address> link) {
      const auto cells = cells_around<Cells>(memory, origin + envelope.place.offset);
      if (const auto reading = cells ? decode(envelope, *cells) : std::nullopt)
        readings.push_back({reading->source, reading->tag, link});
    };
    const Address link = request.address + envelope.place.link;
    if (envelope.place.way == Way::kInRequest) {
      if (all_of(envelope.marks, [&](const auto& each) {
            return memory.read<char>(request.address + each.first) == each.second;
          }))
        add(link, std::nullopt);
    } else if (envelope.place.way == Way::kByPointer) {
      if (const auto pointer = memory.pointer(link)) add(*pointer, link);
    } else {
      for (const Address page : pages()) {
        for (Address at = page; at < page + kPageSize && process_.module_at(page) == nullptr;
             at += kWordSize) {
          if (memory.pointer(at) == link) add(at, at);
        }
      }
    }
  }
  return readings;
}

}  // namespace mpiwhy
