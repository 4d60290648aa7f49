// What passes between mpiwhy and its collectors, through any launcher. See docs/clusters.md.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mpiwhy {

inline constexpr std::string_view kCollectorOption = "--collect";

// What tells the job on another node. With none of these, all of the user's MPI jobs are meant.
struct JobSelector {
  // A scheduler's job and step, and the variables in which the ranks carry them.
  std::string job_variable;
  std::string job_id;
  std::string step_variable;
  std::string step_id;

  std::string daemon;  // a word on the command line of each of the launcher's daemons
  std::string name;    // as the ranks' variables give it
  // Any user can give a process those marks, so only this user's count.
  std::optional<std::uint64_t> uid;
};

struct NodeRequest {
  std::string id;  // new for each reading
  JobSelector selector;
  int samples = 1;
  bool use_replica = true;
  bool system_lines = false;
  std::string ranks;  // empty for all
  std::string known;  // ranks that are read already
  std::optional<std::uint64_t> address;
  std::chrono::seconds timeout{0};

  // One word of hexadecimal digits, which no shell can take for anything else.
  std::string encode() const;
  static NodeRequest decode(std::string_view word);  // throws
};

// A collector's output is lines of one length, each written at once. So no launcher tears them
// apart, and they can be told from a banner, behind any label.
struct WireLine {
  enum Kind : char {
    kHeartbeat = 'A',
    kData = 'D',
    kEnd = 'E',         // Its bytes are the number of processes sent, in decimal.
    kNodeMissed = 'M',  // The collector went on to further nodes, and did not read them all.
    kDuplicate = 'S',   // Another collector reads this node.
  };

  std::string collector;  // a number that it has drawn
  std::string host;
  Kind kind = kHeartbeat;
  std::string bytes;

  std::string encode() const;
  static std::optional<WireLine> find_in(std::string_view line);
};

// The contents of the data lines that carry a text, and the way back. That throws on any damage.
std::vector<std::string> pack(std::string_view text);
std::string unpack(std::string_view bytes);

std::string random_id();

}  // namespace mpiwhy
