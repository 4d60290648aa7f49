#include "target/debugger_process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "arch/host_names.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::milliseconds kCallTimeout(1000);

class DebuggerProcess final : public Target {
 public:
  DebuggerProcess(Channel& channel, ProcessState state)
      : channel_(channel), state_(std::move(state)) {}

  const ProcessState& state() const override { return state_; }

  std::size_t read(Address address, Buffer buffer) override {
    channel_.send("read", fmt::format("{} {}", address.value(), buffer.size()));
    const auto reply = channel_.receive();
    if (!reply || reply->verb != "data") throw Error("the debugger stopped answering");
    return reply->payload.copy(buffer.data(), buffer.size());
  }

  Known<TargetCallResult> call(const TargetCall& call) override {
    const auto& [a, b, c] = call.arguments;
    channel_.send("call", fmt::format("{} {} {} {} {} {} {}", call.tid, kCallTimeout.count(),
                                      call.function.value(), call.scratch.value(), a, b, c));
    const auto started = std::chrono::steady_clock::now();
    // GDB has no timeout of its own before version 15. It takes this signal, and ends the call.
    if (!channel_.has_message_within(2 * kCallTimeout) && is_running(call.tid))
      syscall(SYS_tgkill, state_.pid, call.tid, SIGSTOP);
    const auto reply = channel_.receive();
    if (!reply) throw Error("the debugger stopped answering");
    const auto fields = split(reply->payload, " ");
    if (reply->verb == "value" && fields.size() == 3) {
      return TargetCallResult{
          parse_int(fields[0]).value_or(-1),
          {parse_number(fields[1]).value_or(0), parse_number(fields[2]).value_or(0)}};
    }
    if (std::chrono::steady_clock::now() - started >= kCallTimeout)
      return Unknown{"it did not return in time, as when a thread holds the driver's lock"};
    return Unknown{std::string(trim(reply->payload.substr(0, reply->payload.find('\n'))))};
  }

 private:
  // A signal for a thread that the debugger has yet to start would be left over.
  bool is_running(int tid) {
    while (procfs::status_of(state_.pid, tid).state == 't') {
      if (channel_.has_message_within(kCallTimeout)) return false;
    }
    return true;
  }

  Channel& channel_;
  ProcessState state_;
};

}  // namespace

ThreadState parse_thread_message(std::string_view payload) {
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view field : split(payload, " ")) {
    const auto parts = split(field, "=");
    if (parts.size() == 2) fields[parts[0]] = parts[1];
  }
  ThreadState thread;
  thread.tid = parse_int(fields["tid"]).value_or(0);
  const Architecture& host = host_architecture();
  for (std::size_t i = 0; i < host.register_names.size(); ++i) {
    thread.registers[i] = parse_number(fields[host.register_names[i]]);
  }
  if (const auto base = parse_number(fields[kHostNames.thread_pointer]))
    thread.thread_pointer = Address(*base);
  for (const std::string_view word : split(fields["floats"], ","))
    thread.float_registers.push_back(parse_number(word).value_or(0));
  if (const auto number = parse_int(fields["signal"])) {
    thread.signal =
        SignalInfo{*number, parse_int(fields["code"]), parse_number(fields["detail"]).value_or(0)};
  }
  return thread;
}

std::unique_ptr<Target> open_debugger_process(Channel& channel, int pid,
                                              std::vector<ThreadState> threads) {
  if (threads.empty()) throw Error("has no stopped thread: interrupt it first");
  if (procfs::status_of(pid, threads.front().tid).tracer == 0) {
    throw Error("is not on this machine: save a core of it, and open that with --sysroot");
  }
  ProcessState state = procfs::describe(pid, threads.front().tid);
  state.run_state = RunState::kHeld;
  for (ThreadState& thread : threads) {
    if (const auto status = procfs::status(pid, thread.tid)) {
      thread.name = status->name;
      thread.inner_tid = status->inner_tid;
    }
    if (const auto sleep = procfs::sleep_of(pid, thread.tid))
      thread.system_call = sleep->system_call;
  }
  for (const int tid : procfs::list_threads(pid)) {
    const auto is_this = [&](const ThreadState& each) { return each.tid == tid; };
    const auto status = procfs::status(pid, tid);
    if (find_first(threads, is_this) != nullptr || !status || status->has_ended()) continue;
    ThreadState& running = threads.emplace_back();  // as in GDB's non-stop mode
    running.tid = tid;
    running.name = status->name;
    running.inner_tid = status->inner_tid;
  }
  state.threads = std::move(threads);
  return std::make_unique<DebuggerProcess>(channel, std::move(state));
}

}  // namespace mpiwhy
