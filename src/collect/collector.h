// Gathers the processes that the user named into one job. A bad source never costs the others.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/rank_set.h"
#include "inspect/inspect.h"
#include "model/finding.h"

namespace mpiwhy {

struct CollectOptions {
  std::string sysroot;
  std::vector<std::string> files;  // programs and libraries that are not where a core says
  std::optional<RankSet> ranks;
  InspectOptions inspect;
};

class Collector {
 public:
  explicit Collector(CollectOptions options);

  // A core, a folder of cores, or - for a core on standard input.
  void add_path(const std::string& path);
  void add_pid(int pid);
  void add(const std::string& source, const std::function<std::unique_ptr<Target>()>& open);
  void note_unread(Unread unread);

  Job finish();

 private:
  void add_core(const std::string& path);
  void add_folder(const std::string& path);

  CollectOptions options_;
  ImageStore images_;
  Job job_;
  std::set<std::string> seen_paths_;
  std::set<std::pair<std::string, std::string>> seen_unread_;
  std::size_t filtered_out_ = 0;
};

}  // namespace mpiwhy
