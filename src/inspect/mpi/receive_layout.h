// Where a library keeps the source and the tag of a posted receive, learned from the library
// itself.
//
// Receives with known sources and tags are posted in a replica. The tag gives a place away, and the
// bytes around it that change with the source are the rest of the envelope. So it does not matter
// whether MPI, UCX or libfabric keeps it, in which version, or how the source is encoded.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "inspect/mpi/trial_receives.h"

namespace mpiwhy {

// One way from a request to a copy of its tag.
struct TagPlace {
  enum class Way : std::uint8_t {
    kInRequest,
    kByPointer,      // the request has a pointer at `link`
    kByBackPointer,  // a word elsewhere points at `link` in the request
  };

  Way way = Way::kInRequest;
  std::uint64_t link = 0;
  std::uint64_t offset =
      0;  // from the request, from the pointer's target, or from that word; wraps

  auto operator<=>(const TagPlace&) const = default;
};

// What one place says of a receive. Both numbers may be kAny.
struct EnvelopeReading {
  int source = 0;
  int tag = 0;
  std::optional<Address> link;  // the pointer that led there, which may be a stale one
};

// For the receives on one communicator.
class ReceiveLayout {
 public:
  // `peers` are the world ranks of its sources. Given a `contrast`, which is any other
  // communicator, it reads no receive that is on another.
  ReceiveLayout(Process& process, TrialReceives& trials, std::uint64_t communicator,
                std::vector<int> peers, bool is_persistent, std::optional<std::uint64_t> contrast);

  // `pages` gives those that may hold a pointer back to the request.
  using FindPages = std::function<const std::set<Address>&()>;
  std::vector<EnvelopeReading> read(RequestObject request, const FindPages& pages);

 private:
  static constexpr std::size_t kCells = 48;
  static constexpr std::size_t kTagCell = kCells / 2;
  using Cells = std::array<std::uint32_t, kCells>;  // the memory around a tag
  using Pattern = std::pair<int, bool>;             // a source, and whether any tag will do

  struct Trial {
    RequestObject object;
    int source = 0;
    int tag = 0;
  };

  struct Envelope {
    TagPlace place;
    std::map<Pattern, std::optional<Cells>> examples;
    std::vector<std::size_t> steady;   // the cells that depend on nothing but the pattern
    std::vector<std::size_t> telling;  // the cells that differ between patterns
    std::uint64_t tag_bits = 0;        // in the two cells from kTagCell on
    // Bytes of a request that tell its transport from others, where the library uses several.
    std::map<std::uint64_t, char> marks;
  };

  void learn(std::optional<std::uint64_t> contrast);
  std::vector<TagPlace> search_for_tag(const Trial& trial);
  std::vector<TagPlace> search_behind_back_pointers(const Trial& trial);
  std::optional<Cells> cells_of(const Trial& trial, const TagPlace& place);
  std::optional<Envelope> study(const TagPlace& place, const std::vector<Trial>& trials);
  std::map<std::uint64_t, char> find_marks(const Envelope& envelope,
                                           const std::vector<Trial>& trials);
  bool add_context(Envelope& envelope, const std::vector<Trial>& others);
  std::vector<Address> pages_of_trials() const;

  const std::optional<Cells>& example(Envelope& envelope, Pattern pattern);
  std::vector<int> guess_sources(const Envelope& envelope, const Cells& cells) const;
  std::optional<EnvelopeReading> decode(Envelope& envelope, const Cells& cells);

  Process& process_;
  TrialReceives& trials_;
  std::uint64_t communicator_;
  std::vector<int> peers_;
  bool is_persistent_;
  std::vector<int> sources_;  // of the first trials
  std::vector<Envelope> envelopes_;
  std::vector<Address> fruitful_pages_;  // where back pointers were found
};

}  // namespace mpiwhy
