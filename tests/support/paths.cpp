#include "support/paths.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace mpiwhy::test {

namespace fs = std::filesystem;

std::string source_path(const std::string& relative) { return MPIWHY_SOURCE_DIR "/" + relative; }
std::string build_path(const std::string& relative) {
  return real_path(MPIWHY_BINARY_DIR) + "/" + relative;
}
std::string real_path(const std::string& path) { return fs::weakly_canonical(path); }

void write_file(const std::string& path, const std::string& content) {
  fs::create_directories(fs::path(path).parent_path());
  if (!(std::ofstream(path, std::ios::binary) << content)) throw Error("cannot write {}", path);
}

Scratch::Scratch() : path_(real_path(fs::temp_directory_path()) + "/mpiwhy-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw Error("cannot make {}", path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace mpiwhy::test
