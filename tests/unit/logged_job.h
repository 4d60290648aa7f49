// The job that the log reader makes of a text.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "logs/read_log.h"
#include "snapshot/job.h"

namespace mpiwhy {

inline Job logged_job(const std::string& log) {
  const Descriptor file(memfd_create("log", 0));
  EXPECT_EQ(pwrite(file.get(), log.data(), log.size(), 0), std::ssize(log));
  ImageStore images("", {});
  LogReader reader(images);
  Unpacker bytes(file.get());
  reader.read(bytes, "job.log");
  LogReading reading = reader.finish();
  return {.processes = std::move(reading.processes), .unread = std::move(reading.unread)};
}

}  // namespace mpiwhy
