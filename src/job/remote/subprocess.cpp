#include "job/remote/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/spawn.h"
#include "base/text.h"
#include "inspect/environment.h"
#include "preload/hold/protocol.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxLine = 65536;
constexpr int kMaxReadsAtOnce = 64;
constexpr auto kGrace = 2s;

Words environment_with(const EnvironmentChanges& changes) {
  Environment environment = own_environment();
  environment.erase("LD_PRELOAD");
  environment.erase(preload::kVariable);
  // A launcher that copies our variables would give every node this one's name.
  environment.erase(std::string(
      scheduler_node_variable([&](std::string_view name) { return environment.contains(name); })));
  std::erase_if(environment, [&](const auto& each) {
    return lists_prefix_of(changes.dropped, each.first) &&
           !lists_prefix_of(changes.kept, each.first);
  });
  for (const auto& [name, value] : changes.set) environment[name] = value;
  return entries_of(environment);
}

}  // namespace

Subprocess::Subprocess(const Words& command, const EnvironmentChanges& changes,
                       bool must_not_be_killed)
    : must_not_be_killed_(must_not_be_killed) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::array<Descriptor, 2> theirs;
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    std::array<int, 2> ends = {-1, -1};
    if (must_not_be_killed) {
      ends[1] = memfd_create("output", MFD_CLOEXEC);
      ends[0] = open(fmt::format("/proc/self/fd/{}", ends[1]).c_str(), O_RDONLY | O_CLOEXEC);
    } else if (pipe2(ends.data(), O_CLOEXEC) == 0) {
      fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    streams_[i] = Descriptor(ends[0]);
    theirs[i] = Descriptor(ends[1]);
  }
  const auto pid = spawn(command, environment_with(changes),
                         {{{STDIN_FILENO, nothing.get()},
                           {STDOUT_FILENO, theirs[0].get()},
                           {STDERR_FILENO, theirs[1].get()}},
                          ProcessGroup::kNewSession});
  if (!pid) throw Error("{} cannot be started: {}", command.front(), pid.reason());
  pid_ = *pid;
}

Subprocess::~Subprocess() {
  terminate();
  if (must_not_be_killed_) return;
  while (!has_ended() && Clock::now() < *terminated_at_ + kGrace) std::this_thread::sleep_for(2ms);
  if (has_ended()) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Subprocess::terminate() {
  if (terminated_at_) return;
  terminated_at_ = Clock::now();
  if (!has_ended() && !must_not_be_killed_) kill(-pid_, SIGTERM);
}

bool Subprocess::has_ended() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_.has_value();
}

void Subprocess::add_waits(std::vector<pollfd>& waits) const {
  if (must_not_be_killed_) return;  // A file is always ready.
  for (const Descriptor& stream : streams_) waits.push_back({stream.get(), POLLIN, 0});
}

// The pipes may stay open after the process has ended, as with ssh's shared connections.
bool Subprocess::read(const TakeLine& take) {
  const bool had_ended = has_ended();
  std::array<char, kMaxLine> block;
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    std::string& partial = partial_[i];
    for (int reads = 0; reads < kMaxReadsAtOnce && streams_[i]; ++reads) {
      const ssize_t count = ::read(streams_[i].get(), block.data(), block.size());
      if (count == 0 && !must_not_be_killed_) streams_[i] = Descriptor();
      if (count <= 0) break;
      partial.append(block.data(), count);
      const std::size_t whole =
          partial.size() > 2 * kMaxLine ? partial.size() : partial.rfind('\n') + 1;
      for (const std::string_view line : split(std::string_view(partial).substr(0, whole), "\r\n"))
        take(line, i == 1);
      partial.erase(0, whole);
    }
    if (had_ended && !partial.empty()) take(std::exchange(partial, ""), i == 1);
  }
  return !had_ended;
}

std::string output_of(const Words& command, std::chrono::seconds limit,
                      const EnvironmentChanges& changes) {
  Subprocess process(command, changes);
  std::string output;
  std::string errors;
  const auto take = [&](std::string_view line, bool is_error) {
    (is_error ? errors : output).append(line).append("\n");
  };
  for (const auto deadline = Clock::now() + limit; process.read(take);
       std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > deadline)
      throw Error("{} gave no answer in {} s", base_name(command.front()), limit.count());
  }
  // bjobs and flux jobs may complain of an unknown job, and still succeed.
  if (process.has_failed() || (output.empty() && !errors.empty()))
    throw Error("{} says: {}", base_name(command.front()), errors.substr(0, errors.find('\n')));
  return output;
}

}  // namespace mpiwhy
