// Takes a job log apart into sparse snapshots.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "image/image_store.h"
#include "snapshot/snapshot.h"
#include "target/unpacker.h"

namespace mpiwhy {

struct LogReading {
  std::vector<Snapshot> processes;
  std::vector<Unread> unread;
};

// One reader takes all the logs that were named, since a job's output is often in several files.
class LogReader {
 public:
  explicit LogReader(ImageStore& images);
  ~LogReader();

  // Throws if it is no log.
  void read(Unpacker& bytes, const std::string& source);

  LogReading finish();

 private:
  struct State;

  ImageStore& images_;
  std::unique_ptr<State> state_;  // null until there is a log: its patterns take time to compile
};

}  // namespace mpiwhy
