// A file in the home folder that a collector answers in, where its launcher returns no output.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace mpiwhy {

class AnswerFile {
 public:
  AnswerFile();  // throws
  AnswerFile(const AnswerFile&) = delete;
  AnswerFile& operator=(const AnswerFile&) = delete;
  ~AnswerFile();

  const std::string& path() const { return path_; }

  // Passes on the whole lines that are new. To spare the file server, most calls do nothing unless
  // `is_last` is set.
  void read(bool is_last, const std::function<void(std::string_view line)>& take);

 private:
  std::string path_;
  std::size_t offset_ = 0;
  std::chrono::steady_clock::time_point read_at_;
};

}  // namespace mpiwhy
