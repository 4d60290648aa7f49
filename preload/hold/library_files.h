// Gets our libraries to a program that cannot see their folder, as descriptors that it inherits.
// Nothing is mounted or copied, and no descriptor of a folder leads out of the container.
#pragma once

#include <array>
#include <string_view>

namespace mpiwhy::preload {

// For the constructor, with the LD_PRELOAD that this process got. Closes the descriptors that it
// names, and gives the libraries their real names in the loader's list.
void adopt_libraries(std::string_view preload);

// False if this process was loaded from descriptors, and the paths lead to other files or to none.
bool are_library_paths_ours();

// Whether the next program can load them by their paths. This process may have changed its root.
bool are_libraries_in_sight();

// It allocates nothing, so it may be used after vfork.
class LibraryFiles {
 public:
  // Opens each library of a list such as LD_PRELOAD, or has the monitor open it.
  explicit LibraryFiles(std::string_view libraries);
  LibraryFiles(const LibraryFiles&) = delete;
  LibraryFiles& operator=(const LibraryFiles&) = delete;
  ~LibraryFiles();

  // For the LD_PRELOAD of a program that inherits our descriptors. Empty if a file is missing.
  std::string_view paths() const { return is_whole_ ? paths_.data() : ""; }

  // The same for a program that may inherit none. It opens this process's, which stay open.
  static std::string_view lasting_paths(std::string_view libraries);

 private:
  static constexpr std::size_t kMaxFiles = 4;

  void write_paths(const char* process);

  std::array<int, kMaxFiles> files_{};
  std::size_t count_ = 0;
  bool is_whole_ = true;
  std::array<char, 32 * kMaxFiles> paths_{};
};

}  // namespace mpiwhy::preload
