#include "job/check/check.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/owner.h"
#include "base/text.h"
#include "job/check/confined_loader.h"
#include "job/check/load_problems.h"
#include "known/launchers.h"
#include "target/live_process.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

constexpr auto kMaxLoadTime = 60s;
constexpr int kMaxInterpreters = 4;
// These variables make the loader run code, or print more.
constexpr std::array kLeftOut = {"LD_AUDIT",   "LD_WARN",    "LD_BIND_NOW",         "LD_DEBUG",
                                 "LD_VERBOSE", "LD_PROFILE", "LD_TRACE_PRELINKING", "LD_SHOW_AUXV"};

// A loader that lists a program's libraries. Its output pipe is full from the start, so it blocks
// at its first line, with everything mapped.
class Listing {
 public:
  Listing(const LoaderCommand& command, Environment environment)
      : errors_(memfd_create("errors", MFD_CLOEXEC)) {
    std::array<int, 2> ends = {-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot be listed: {}", error_text(errno));
    output_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    const std::string filling(std::max(0, fcntl(ends[1], F_SETPIPE_SZ, kPageSize)), '\n');
    if (write(ends[1], filling.data(), filling.size()) <= 0)
      throw Error("cannot be listed: {}", error_text(errno));

    for (const char* name : kLeftOut) environment.erase(name);
    environment["LD_TRACE_LOADED_OBJECTS"] = "1";
    pid_ = start_confined_loader(command, entries_of(environment), theirs.get(), errors_.get());
  }
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  int wait_until_loaded() const {
    const auto deadline = std::chrono::steady_clock::now() + kMaxLoadTime;
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
      const procfs::Status status = procfs::status_of(pid_);
      if (status.has_ended()) throw Error("cannot be loaded: {}", trim(errors()));
      const auto sleep = status.state == 'S' ? procfs::sleep_of(pid_, pid_) : std::nullopt;
      if (sleep ? contains(std::array{SYS_write, SYS_writev}, sleep->system_call)
                : status.state == 'S' && !procfs::read(pid_, "syscall"))
        return pid_;
    }
    throw Error("was not loaded in {} seconds: a file system may hang", kMaxLoadTime.count());
  }

  // Lets the loader finish. A line is "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" or "NAME => not
  // found".
  void finish(Words& found, Words& missing) const {
    const std::string text = read_to_end(output_.get()).value_or("");
    for (std::string_view line : split(text, "\n")) {
      line = trim(line);
      const std::size_t arrow = line.find(" => ");
      if (line.ends_with("not found")) {
        add_once(missing, std::string(line.substr(0, arrow)));
        continue;
      }
      line = line.substr(0, line.rfind(" (0x"));
      if (arrow != std::string_view::npos) line.remove_prefix(std::min(line.size(), arrow + 4));
      if (line.find('/') != std::string_view::npos) found.emplace_back(line);
    }
  }

  std::string errors() const {
    return read_whole_file(fmt::format("/proc/self/fd/{}", errors_.get())).value_or("");
  }

 private:
  pid_t pid_ = 0;
  Descriptor output_;
  Descriptor errors_;
};

// Follows `env` and the first lines of scripts to the program that the kernel would start.
std::string program_of(Words words, Environment& environment, std::vector<Unread>& notes) {
  for (int depth = 0; depth < kMaxInterpreters; ++depth) {
    auto word = words.begin();
    const bool is_env = word != words.end() && base_name(*word) == "env";
    for (word += is_env ? 1 : 0;
         is_env && word != words.end() && (*word == "-S" || word->find('=') != std::string::npos);
         ++word) {
      for (const auto& [name, value] : parse_environment(*word)) environment[name] = value;
    }
    if (word == words.end()) throw Error("names no program");
    const auto path = find_program(*word, variable(environment, "PATH"));
    if (!path) throw Error("is not found{}", word == words.begin() ? "" : ": it needs " + *word);
    std::string start(kPageSize, '\0');
    read_at(open_regular_file(*path).descriptor.get(), 0, start);
    if (!start.starts_with("#!")) return std::filesystem::canonical(*path);
    notes.push_back(
        {*path,
         "is a script, so only its interpreter is checked, and not what it starts or imports"});
    const auto line = split(
        std::string_view(start).substr(2, start.find_first_of(std::string_view("\n\0", 2)) - 2),
        " \t\r");
    words.assign(line.begin(), line.end());
  }
  throw Error("is a script with too many levels of interpreters");
}

// Nothing for a static program. Throws unless the loader is glibc's, since any other could run the
// program's code.
std::optional<std::string> loader_of(const std::string& program) {
  const auto file = ElfFile::open(program);
  if (const Architecture* kind = file->head().architecture; kind != &host_architecture())
    throw Error("is for {}, and this machine is {}: check it on a node of its kind", kind->name,
                host_architecture().name);
  const Elf64_Phdr* dynamic = file->head().segment(PT_DYNAMIC);
  for (std::uint64_t at = 0; dynamic != nullptr && at < dynamic->p_filesz;
       at += sizeof(Elf64_Dyn)) {
    const auto entry = load<Elf64_Dyn>(file->bytes(), dynamic->p_offset + at);
    if (!entry || entry->d_tag == DT_NULL) break;
    if (entry->d_tag == DT_AUDIT || entry->d_tag == DT_DEPAUDIT)
      throw Error("names an audit library, whose code the loader would run");
  }
  const Elf64_Phdr* named = file->head().segment(PT_INTERP);
  if (named == nullptr)
    return DynamicTable(*file).needed().empty()
               ? std::nullopt
               : std::optional(std::string(host_architecture().usual_loader));
  std::string loader(load_string(file->bytes(), named->p_offset));
  if (access(loader.c_str(), X_OK) != 0)
    throw Error("needs the loader {}: {}", loader, error_text(errno));
  if (const auto own = ElfFile::open(loader);
      DynamicTable(*own).soname() != base_name(host_architecture().usual_loader))
    throw Error("has a loader, {}, that is not glibc's", loader);
  return loader;
}

// A loader is a program like any other, so one that another user can change is never started.
LoaderCommand command_for(const std::string& loader, const std::string& program) {
  std::error_code error;
  const std::string file = std::filesystem::canonical(loader, error);
  if (!error && is_safe_from_other_users(file)) return {file, loader, program};
  return {std::string(host_architecture().usual_loader),
          std::string(host_architecture().usual_loader), program};
}

// Libraries that are opened later come last in the order of search. So they are preloaded behind
// everything that the program has at its start, which is returned.
Words add_later(const LoaderCommand& command, const Words& later, Environment& environment) {
  Words all;
  Words missing;
  Listing(command, environment).finish(all, missing);
  std::erase(all, command.name);
  std::erase_if(all, [](const std::string& each) {
    return base_name(each) == base_name(host_architecture().usual_loader);
  });
  Words at_start = all;
  all.insert(all.end(), later.begin(), later.end());
  for (const std::string& path : all) {
    if (path.find_first_of(": ") != std::string::npos)
      throw Error("cannot be checked with --with: the name {} has a space or a colon", path);
  }
  environment["LD_PRELOAD"] = join(all, ":");
  return at_start;
}

}  // namespace

CheckResult check_loading(const Words& words, const Words& later, InspectOptions options) {
  Environment environment = own_environment();
  std::vector<Unread> notes;
  const std::string program = program_of(words, environment, notes);
  if (is_launcher(base_name(program)))
    throw Error("{} a launcher: name the program that it would start",
                base_name(words.front()) == "env" ? "starts" : "is");
  CheckResult result;
  if (const auto loader = loader_of(program)) {
    options.forecast_preload = variable(environment, "LD_PRELOAD").value_or("");
    const LoaderCommand command = command_for(*loader, program);
    const Words at_start = later.empty() ? Words() : add_later(command, later, environment);
    const Listing listing(command, environment);
    ImageStore images("", {});
    result.process =
        inspect(*sample_unstarted_process(listing.wait_until_loaded()), images, options);
    Words found;
    Words missing;
    listing.finish(found, missing);
    for (const std::string& name : missing)
      notes.push_back(
          {name, "is not found, so the program would not start: check LD_LIBRARY_PATH"});
    const std::string errors = listing.errors();
    const auto is_refused = [&](const std::string& each) {
      return errors.find("'" + each + "'") != std::string::npos;
    };
    if (const std::string* refused = find_first(later, is_refused))
      throw Error("cannot be checked --with {}: it is not found, or is no library", *refused);
    for (const std::string_view line : split(errors, "\n"))
      notes.push_back({"the loader", fmt::format("says: {}", line)});
    result.would_start = missing.empty() && errors.find("not found") == std::string::npos;
    LoadedFiles files{found, later.empty() ? Words() : found, missing, errors};
    files.paths.insert(files.paths.begin(), program);
    std::erase_if(files.later, [&](const std::string& each) { return contains(at_start, each); });
    result.process.load_problems = find_load_problems(files, environment);
    if (command.name != *loader && !result.would_start) {
      throw Error(
          "needs its own loader, {}, which is not started since another user can change it: run "
          "the check as that user",
          *loader);
    }
    if (command.name != *loader) {
      notes.push_back({*loader,
                       "is the program's loader, but is not started since another user can change "
                       "it. This machine's own was asked, and may find other libraries"});
    }
  } else {
    result.process.modules = {Module{program}};
    result.process.surroundings = options.surroundings->of(getpid(), environment);
    notes.push_back({program, "is linked statically, so the environment adds nothing to it"});
  }
  notes.push_back({"what it opens later with dlopen",
                   "cannot be seen, such as Python's extensions and MPI's plugins: name each with "
                   "--with LIBRARY"});

  // Only these fields are kept: the others describe the loader's process, not the program.
  Snapshot& read = result.process;
  Snapshot process{program};
  process.host = procfs::host_name();
  process.is_check = true;
  process.preload = read.preload;
  process.modules = std::move(read.modules);
  process.bases = read.bases;
  process.caller = read.caller;
  process.load_problems = read.load_problems;
  process.clashes = read.clashes;
  if (read.cuda && read.cuda->driver) process.cuda = read.cuda;
  process.surroundings.scratch = read.surroundings.scratch;
  process.unread = std::move(notes);
  std::copy_if(read.unread.begin(), read.unread.end(), std::back_inserter(process.unread),
               [&](const Unread& each) { return each.source != read.source; });
  read = std::move(process);
  return result;
}

}  // namespace mpiwhy
