#include "cli/outputs.h"

#include <elf.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/file.h"
#include "store/snapshot_file.h"
#include "target/unpacker.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

// By option.
std::map<std::string_view, std::string> outputs_of(const Request& request) {
  std::map<std::string_view, std::string> outputs;
  if (request.html) outputs["--html"] = *request.html;
  if (request.save) outputs["--save"] = *request.save;
  if (request.output) outputs["--output"] = *request.output;
  return outputs;
}

bool is_device(const std::string& path) {
  std::error_code ignored;
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         fs::is_other(path, ignored);
}

std::string start_of(const std::string& path) {
  try {
    const RegularFile file = open_regular_file(path);
    return std::string(Unpacker(file.descriptor.get()).peek());
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

void check_outputs_destroy_nothing(const Request& request) {
  std::map<fs::path, std::string_view> taken;
  std::error_code ignored;
  for (const auto& [option, path] : outputs_of(request)) {
    if (path == "-") throw Error("{} needs a file's name; /dev/stdout is one", option);
    if (path.empty() || path.starts_with("--")) throw Error("{} needs a file's name", option);
    if (is_device(path)) continue;
    const fs::path place = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    if (const auto [other, is_new] = taken.try_emplace(place, option); !is_new && !place.empty())
      throw Error("{} and {} both name {}", other->second, option, path);
    const std::string start = start_of(path);
    const char* loss = start.starts_with(ELFMAG) ? "a core or a program"
                       : start.starts_with(kSnapshotMagic) && option != "--save" ? "a snapshot"
                                                                                 : nullptr;
    for (const std::string& operand : request.operands) {
      if (loss == nullptr && fs::equivalent(operand, path, ignored)) loss = "one of the inputs";
    }
    if (loss != nullptr)
      throw Error("{} would overwrite {}, which is {}: name a new file", option, path, loss);
  }
}

void check_outputs_are_writable(const Request& request) {
  for (const auto& [option, path] : outputs_of(request)) {
    if (is_device(path)) continue;
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) throw Error("{} is a folder", path);
    if (access(fs::absolute(path).parent_path().c_str(), W_OK) != 0)
      throw Error("{} cannot be written: {}", path, error_text(errno));
  }
}

}  // namespace mpiwhy
