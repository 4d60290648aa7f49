// What passes between mpiwhy and its collectors, through any launcher. See docs/clusters.md.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mpiwhy {

inline constexpr std::string_view kCollectorOption = "--collect";
inline constexpr std::chrono::minutes kMaxReadingTime(10);

// Identifies a job on another node. If all is empty, it selects all of the user's MPI jobs.
struct JobSelector {
  // A scheduler's job: a rank, or one of its ancestors, has one of these values in each variable.
  std::map<std::string, std::vector<std::string>> variables;
  // Jobs that belong to it though some of their ranks lack those variables, having come over ssh.
  std::vector<std::string> member_names;

  std::string daemon;  // the launcher's address, which each of its daemons has on its command line
  std::string name;    // as the ranks' variables give it
  // Any user can give a process such variables, so only this user's processes count.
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
  int heap = 0;            // a HeapReading
  std::string expression;  // empty unless it is for `mpiwhy print`
  bool keeps_values = false;
  bool values_only = false;
  std::string answer_file;  // if the answer cannot be printed

  // One word that is safe in any shell.
  std::string encode() const;
  static NodeRequest decode(std::string_view word);  // throws
};

// A collector prints lines of a fixed length, each with one write. So no launcher splits them, and
// they can be told from a login banner, even behind a launcher's label.
struct WireLine {
  enum Kind : char {
    kHeartbeat = 'A',
    kData = 'D',
    kEnd = 'E',         // Its bytes are the number of processes sent, in decimal.
    kNodeMissed = 'M',  // The collector went on to further nodes, and did not read them all.
    kStrays = 'U',      // The node has ranks that show no scheduler's job, and may be of this one.
    kDuplicate = 'S',   // Another collector reads this node.
  };

  std::string collector;  // its random id
  std::string host;
  Kind kind = kHeartbeat;
  std::string bytes;

  std::string encode() const;
  static std::optional<WireLine> find_in(std::string_view line);
};

// pack() compresses a text and cuts it into the bytes of data lines. unpack() takes those bytes
// joined, and throws on any damage.
std::vector<std::string> pack(std::string_view text);
std::string unpack(std::string_view bytes);

std::string random_id();

}  // namespace mpiwhy
