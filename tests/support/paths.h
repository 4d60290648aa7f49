// Where the tests find the product and the samples, and where they keep their own files.
#pragma once

#include <string>

namespace mpiwhy::test {

std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);
inline std::string mpiwhy_path() { return build_path("bin/mpiwhy"); }
inline std::string sample(const std::string& name) { return build_path("samples/" + name); }

// With links resolved, as the kernel names a mapped file.
std::string real_path(const std::string& path);

void write_file(const std::string& path, const std::string& content);

// A new folder, which is removed with this object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace mpiwhy::test
