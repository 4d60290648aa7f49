#include "target/tracing_proxy.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "base/text.h"
#include "known/launchers.h"
#include "preload/hold/descriptor_passing.h"
#include "preload/hold/protocol.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::seconds kMaxProxySilence(8);  // The monitor may be sampling the job itself.
constexpr std::chrono::seconds kMaxStopForClient(1);

namespace proxy_verb {
constexpr std::string_view kSleep = "sleep";      // TID; is answered with a Sleep, or nothing
constexpr std::string_view kStop = "stop";        // TIDS; is answered by the next two
constexpr std::string_view kStopped = "stopped";  // a StoppedThread, which waits for kCopied
constexpr std::string_view kFailed = "failed";    // pairs of a tid and an errno
constexpr std::string_view kCopied = "copied";
}  // namespace proxy_verb

// The float registers follow it.
struct StoppedThread {
  int tid = 0;
  Registers registers;
  std::optional<Address> thread_pointer;
  std::optional<int> system_call;
};

std::string encode_thread(const ThreadState& thread) {
  std::string text(as_text(bytes_of(
      StoppedThread{thread.tid, thread.registers, thread.thread_pointer, thread.system_call})));
  for (const std::uint64_t& word : thread.float_registers) text += as_text(bytes_of(word));
  return text;
}

ThreadState decode_thread(const StoppedThread& head, std::string_view text) {
  ThreadState thread{head.tid,     std::nullopt,    head.registers, head.thread_pointer,
                     std::nullopt, head.system_call};
  for (std::size_t at = sizeof head; const auto word = load<std::uint64_t>(text, at);
       at += sizeof *word)
    thread.float_registers.push_back(*word);
  return thread;
}

std::vector<int> numbers_in(std::string_view text) {
  std::vector<int> numbers;
  for (const std::string_view word : split(text, " "))
    numbers.push_back(parse_int(word).value_or(0));
  return numbers;
}

// The name follows from the variables that the process started with.
std::optional<preload::SocketName> monitor_socket_of(int pid, int tid) {
  const std::string strings = '\0' + procfs::read_task(pid, tid, "environ").value_or("");
  const auto value_of = [&](std::string_view name) -> std::optional<std::string_view> {
    for (const std::string_view prefix : {std::string_view(), preload::kOuterPrefix}) {
      const std::string start = fmt::format("{}{}{}=", '\0', prefix, name);
      if (const std::size_t at = strings.find(start); at != std::string::npos && !name.empty())
        return strings.c_str() + at + start.size();
    }
    return std::nullopt;
  };
  const auto run = value_of(preload::kVariable);
  if (!run) return std::nullopt;
  const auto is_set = [&](std::string_view name) { return value_of(name).has_value(); };
  return preload::SocketName(*run, value_of(scheduler_node_variable(is_set)).value_or(""));
}

Descriptor open_own_way(int pid, int tid) {
  return Descriptor(
      open(fmt::format("/proc/{}/task/{}/mem", pid, tid).c_str(), O_RDONLY | O_CLOEXEC));
}

void answer_client(int link, int pid) {
  Channel channel(link);
  bool is_listening = true;
  const auto lend = [&](const ThreadState& thread) {
    is_listening = is_listening && channel.send(proxy_verb::kStopped, encode_thread(thread)) &&
                   channel.has_message_within(kMaxStopForClient) && channel.receive();
  };
  while (is_listening && channel.has_message_within(std::chrono::hours(24))) {
    const auto request = channel.receive();
    if (!request) return;
    std::vector<int> tids = numbers_in(request->payload);
    if (request->verb == proxy_verb::kSleep && tids.size() == 1) {
      const auto sleep = procfs::sleep_of(pid, tids.front());
      channel.send(proxy_verb::kSleep, sleep ? as_text(bytes_of(*sleep)) : "");
      continue;
    }
    if (request->verb != proxy_verb::kStop) return;
    std::string failed;
    std::erase_if(tids, [&](int tid) {
      const bool is_stranger = !procfs::status(pid, tid);
      if (is_stranger) failed += fmt::format("{} {} ", tid, ESRCH);
      return is_stranger;
    });
    for (const auto& [tid, error] : stop_briefly(tids, lend))
      failed += fmt::format("{} {} ", tid, error);
    if (is_listening) channel.send(proxy_verb::kFailed, failed);
  }
}

}  // namespace

std::unique_ptr<TracingProxy> TracingProxy::connect(int pid) {
  const auto tid = procfs::yama_scope() == 1 ? procfs::find_live_thread(pid) : std::nullopt;
  const auto name = tid ? monitor_socket_of(pid, *tid) : std::nullopt;
  if (!name) return nullptr;
  Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{kMaxProxySilence.count(), 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(link.get(), SOL_SOCKET, option, &limit, sizeof limit);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::connect(link.get(), name->get(), name->size) != 0 ||
      getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid() ||
      peer.pid == getpid() ||
      !send_all(link.get(), bytes_of(preload::Event{preload::Event::kReadForUser, 0, pid})))
    return nullptr;
  Descriptor memory(preload::receive_descriptor(link.get()));
  return memory ? std::make_unique<TracingProxy>(std::move(link), std::move(memory)) : nullptr;
}

// After one answer that is late, the next could be taken for it. So the link is given up.
std::optional<Message> TracingProxy::next_answer() {
  auto answer = channel_.has_message_within(kMaxProxySilence) ? channel_.receive() : std::nullopt;
  if (!answer) shutdown(link_.get(), SHUT_RDWR);
  return answer;
}

std::optional<procfs::Sleep> TracingProxy::sleep_of(int tid) {
  const auto answer =
      channel_.send(proxy_verb::kSleep, std::to_string(tid)) ? next_answer() : std::nullopt;
  return answer ? load<procfs::Sleep>(answer->payload) : std::nullopt;
}

std::map<int, int> TracingProxy::stop_briefly(const std::vector<int>& tids,
                                              const std::function<void(ThreadState)>& copy) {
  std::map<int, int> failed;
  std::string list;
  for (const int tid : tids) {
    list += fmt::format("{} ", tid);
    failed[tid] = ETIMEDOUT;
  }
  if (tids.empty() || !channel_.send(proxy_verb::kStop, list)) return failed;
  while (const auto answer = next_answer()) {
    if (answer->verb == proxy_verb::kFailed) {
      const std::vector<int> pairs = numbers_in(answer->payload);
      std::map<int, int> refused;
      for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
        if (failed.contains(pairs[i])) refused[pairs[i]] = pairs[i + 1];
      }
      return refused;
    }
    const auto head = load<StoppedThread>(answer->payload);
    if (head && failed.contains(head->tid)) copy(decode_thread(*head, answer->payload));
    channel_.send(proxy_verb::kCopied);
  }
  return failed;
}

Descriptor open_process_memory(int tid) {
  if (Descriptor memory = open_own_way(tid, tid)) return memory;
  const auto proxy = TracingProxy::connect(procfs::status_of(tid).pid);
  return proxy ? proxy->take_memory() : Descriptor();
}

// Only Yama's refusal is made good. A client in another user namespace, as in the job's container,
// has been refused by the kernel's older rules too.
void serve_as_tracing_proxy(Descriptor link, int client, int pid) {
  const auto tid = procfs::find_live_thread(pid);
  if (!tid || procfs::yama_scope() != 1 || !procfs::shares_namespace(client, "user")) return;
  const Descriptor memory = open_own_way(pid, *tid);
  if (!memory || !preload::send_descriptor(link.get(), memory.get())) return;
  try {
    std::thread([link = std::move(link), pid] { answer_client(link.get(), pid); }).detach();
  } catch (const std::system_error&) {
    return;  // The client finds the link closed, and says which threads it could not read.
  }
}

}  // namespace mpiwhy
