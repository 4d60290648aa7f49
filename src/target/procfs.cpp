#include "target/procfs.h"

#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy::procfs {
namespace {

// "start-end permissions offset device inode name", where the name may hold spaces.
std::optional<Mapping> parse_mapping(std::string_view line) {
  const auto fields = split(line, " ");
  if (fields.size() < 5 || fields[1].size() < 2) return std::nullopt;
  const auto bounds = split(fields[0], "-");
  if (bounds.size() != 2) return std::nullopt;
  const auto start = parse_number(bounds[0], 16);
  const auto end = parse_number(bounds[1], 16);
  const auto offset = parse_number(fields[2], 16);
  if (!start || !end || !offset) return std::nullopt;
  Mapping mapping;
  mapping.range = {Address(*start), Address(*end)};
  mapping.readable = fields[1][0] == 'r';
  mapping.writable = fields[1][1] == 'w';
  mapping.file_offset = *offset;
  if (fields.size() > 5) set_mapped_file(mapping, line.substr(fields[5].data() - line.data()));
  return mapping;
}

}  // namespace

std::optional<std::string> read(int pid, std::string_view file) {
  return read_whole_file(fmt::format("/proc/{}/{}", pid, file));
}

std::optional<std::string> read_task(int pid, int tid, std::string_view file) {
  return read(pid, fmt::format("task/{}/{}", tid, file));
}

std::string_view status_field(std::string_view status, std::string_view name) {
  for (const std::string_view line : split(status, "\n")) {
    if (line.starts_with(name) && line.substr(name.size()).starts_with(':')) {
      return trim(line.substr(name.size() + 1));
    }
  }
  return {};
}

std::vector<int> list_threads(int pid) {
  std::vector<int> tids;
  std::error_code error;
  std::filesystem::directory_iterator entry(fmt::format("/proc/{}/task", pid), error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (const auto tid = parse_int(entry->path().filename().native())) tids.push_back(*tid);
  }
  std::sort(tids.begin(), tids.end());
  return tids;
}

std::optional<std::string> thread_name(int pid, int tid) {
  auto name = read_task(pid, tid, "comm");
  if (name && name->ends_with('\n')) name->pop_back();
  return name;
}

ProcessState describe(int pid, int tid) {
  ProcessState state;
  state.source = fmt::format("pid {}", pid);
  state.pid = pid;
  const std::string maps = read_task(pid, tid, "maps").value_or("");
  for (const std::string_view line : split(maps, "\n")) {
    if (auto mapping = parse_mapping(line)) state.mappings.push_back(std::move(*mapping));
  }
  if (state.mappings.empty()) throw Error("has no memory map that can be read");
  state.auxiliary_vector = parse_auxiliary_vector(read_task(pid, tid, "auxv").value_or(""));
  if (utsname system{}; uname(&system) == 0) state.host = system.nodename;
  return state;
}

}  // namespace mpiwhy::procfs
