// Finds the very file that a process loaded, and refuses any other build of it.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "image/image.h"

namespace mpiwhy {

struct ImageRequest {
  std::string path;                       // as the process knew it
  std::vector<std::string> elsewhere;     // other places to try
  std::string first_page;                 // from the process; empty if a core lacks it
  std::optional<std::int64_t> dumped_at;  // without a build id, a newer file is not trusted
  std::string root;                       // set if the path is one of a container
};

class ImageStore {
 public:
  // `files` are programs and libraries that the user or the debugger has named.
  ImageStore(std::string sysroot, std::vector<std::string> files)
      : sysroot_(std::move(sysroot)), files_(std::move(files)) {}

  Known<Image*> find(const ImageRequest& request);

  // The file that was found under this path before, if these first bytes hold its build id.
  Image* find_again(const std::string& path, Bytes top) const;

  // For an image that was put together from a process's memory. Null if it is malformed.
  Image* adopt(std::string bytes);

 private:
  Known<Image*> open(const std::string& path);

  std::string sysroot_;
  std::vector<std::string> files_;
  std::list<Image> images_;
  std::unordered_map<std::string, Known<Image*>> by_path_;
  std::unordered_map<std::string, Image*> by_build_id_;
  std::unordered_map<std::string, Image*> accepted_for_;  // by the path that a process knew
  std::unordered_map<std::size_t, Image*> by_contents_;   // by their hash
};

}  // namespace mpiwhy
