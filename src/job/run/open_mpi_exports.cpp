#include "job/run/open_mpi_exports.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/containers.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "inspect/environment.h"
#include "known/launchers.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view kList = "mca_base_env_list";
constexpr std::string_view kDelimiter = "mca_base_env_list_delimiter";
constexpr std::string_view kFilesExports = "mca_base_env_list_internal";  // the -x of tuning files
constexpr timeval kReceiveTimeout{10, 0};

std::string variable_for(std::string_view parameter) {
  return fmt::format("OMPI_MCA_{}", parameter);
}

// The launcher's real path. Nothing for another MPI's launcher.
std::optional<fs::path> open_mpi_launcher(const std::string& program) {
  std::error_code ignored;
  const fs::path path = fs::canonical(find_program(program).value_or(""), ignored);
  const std::string name = path.filename();
  // In version 5, mpirun is a small program that starts prterun.
  const bool is_open_mpi =
      launcher_of_program(name).exports.kind == Exports::Kind::kOpenMpiList ||
      (is_launcher(name) && fs::exists(path.parent_path() / "ompi_info", ignored) &&
       read_whole_file(path).value_or("").find("prterun") != std::string::npos);
  return is_open_mpi ? std::optional(path) : std::nullopt;
}

// Open MPI takes an option with one dash or two.
std::string_view option_in(std::string_view word) {
  return word.starts_with('-') ? word.substr(word.starts_with("--") ? 2 : 1) : "";
}

bool sets_parameter(std::string_view word) {
  return contains(std::array{"mca", "gmca", "omca", "gomca"}, option_in(word));
}

// Our environment, plus the variables that mpirun would derive from its options and that affect the
// export list.
Environment environment_with_options(const Words& words) {
  Environment environment = own_environment();
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    if (sets_parameter(words[i]) && i + 2 < words.size() && words[i + 1].starts_with("mca_"))
      environment[variable_for(words[i + 1])] = words[i + 2];
    if (option_in(words[i]) == "tune")
      environment[variable_for("mca_base_envar_file_prefix")] = words[i + 1];
    if (option_in(words[i]) == "am")
      environment[variable_for("mca_base_param_file_prefix")] = words[i + 1];
  }
  return environment;
}

// Only Open MPI knows which files it reads. Without its components, it answers in milliseconds.
std::string ask_ompi_info(const fs::path& folder, Environment environment) {
  environment.erase("LD_PRELOAD");
  environment[variable_for("mca_base_component_path")] = "/dev/null";
  std::array<int, 2> ends = {-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return "";
  const Descriptor ours(ends[0]);
  const auto pid = spawn(
      {folder / "ompi_info", "--parsable", "--param", "mca", "base", "--level", "9", "--internal"},
      entries_of(environment), {{{STDOUT_FILENO, ends[1]}, {STDERR_FILENO, ends[1]}}});
  close(ends[1]);
  if (!pid) return "";
  setsockopt(ours.get(), SOL_SOCKET, SO_RCVTIMEO, &kReceiveTimeout, sizeof kReceiveTimeout);
  const auto text = read_to_end(ours.get());
  if (!text) kill(*pid, SIGKILL);
  waitpid(*pid, nullptr, text ? 0 : WNOHANG);
  return text.value_or("");
}

// A line is "mca:mca:base:param:NAME:FIELD:TEXT", with the text in quotes if it holds a colon.
std::optional<std::string> field_in(std::string_view listing, std::string_view parameter,
                                    std::string_view field) {
  const std::string start = fmt::format("mca:mca:base:param:{}:{}:", parameter, field);
  for (std::string_view line : split(listing, "\n")) {
    if (!line.starts_with(start)) continue;
    line.remove_prefix(start.size());
    const bool is_quoted = line.starts_with('"') && line.ends_with('"') && contains(line, ':');
    return std::string(is_quoted ? line.substr(1, line.size() - 2) : line);
  }
  return std::nullopt;
}

// Our variables, except those that the user assigns: a second value would replace the user's, and
// version 5 would refuse it.
Words names_to_add(const LaunchLine& line, const std::vector<std::string_view>& given) {
  Words names;
  for (const auto& [name, value] : line.variables) {
    const std::string start = name + "=";
    if (!any_of(given, [&](auto each) { return each.starts_with(start); })) names.push_back(name);
  }
  return names;
}

// Ours come first, since the list ends at the first name that is not set.
std::string with_ours(std::string_view list, const std::string& delimiter, const LaunchLine& line) {
  const auto given = split(list, delimiter);
  Words items = names_to_add(line, given);
  for (const std::string_view item : given)
    items.push_back(delimiter == ":" ? std::string(item) : line.with_our_value(item));
  return join(items, delimiter);
}

// Adds -x to each program of the line. In version 5, the -x of one program holds for all.
void add_export_options(LaunchLine& line, std::string_view given_in_files, bool is_version_5) {
  const Words before = line.words;
  std::size_t end = before.size();
  for (std::size_t start = end; start-- > 0;) {
    if (start != 0 && before[start] != ":") continue;
    std::vector<std::string_view> given = split(given_in_files, ";");
    for (std::size_t i = 1; i + 1 < before.size(); ++i) {
      if (option_in(before[i]) == "x" && (is_version_5 || (i > start && i < end)))
        given.emplace_back(before[i + 1]);
    }
    for (const std::string& name : names_to_add(line, given))
      line.words.insert(line.words.begin() + static_cast<std::ptrdiff_t>(start + 1), {"-x", name});
    end = start;
  }
}

// Options on the command line do not apply to the programs of an app file.
bool has_app_file(const Words& words) {
  return find_first(words, [](const std::string& each) { return option_in(each) == "app"; }) !=
         nullptr;
}

}  // namespace

void export_through_open_mpi(LaunchLine& line) {
  const auto launcher = open_mpi_launcher(line.words.front());
  if (!launcher || has_app_file(line.words)) return;
  const bool is_version_5 = launcher->filename() != "orterun";
  const Environment environment = environment_with_options(line.words);
  const std::string listing = ask_ompi_info(launcher->parent_path(), environment);
  const auto source = field_in(listing, kList, "source");
  if (!source || source->starts_with("override")) return;
  if (*source == "default" && !environment.contains(variable_for(kList)))
    return add_export_options(line, field_in(listing, kFilesExports, "value").value_or(""),
                              is_version_5);

  const std::string delimiter = field_in(listing, kDelimiter, "value").value_or(";");
  // Version 5 heeds another delimiter in some places only.
  if (delimiter.size() != 1 || (delimiter != ";" && is_version_5)) return;
  bool is_on_the_line = false;
  for (std::size_t i = 1; i + 2 < line.words.size(); ++i) {
    if (!sets_parameter(line.words[i]) || line.words[i + 1] != kList) continue;
    line.words[i + 2] = with_ours(line.words[i + 2], delimiter, line);
    is_on_the_line = true;
  }
  if (is_on_the_line) return;
  const std::string list = variable(environment, variable_for(kList))
                               .value_or(field_in(listing, kList, "value").value_or(""));
  line.variables[variable_for(kList)] = with_ours(list, delimiter, line);
}

}  // namespace mpiwhy
