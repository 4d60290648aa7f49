#include "cli/debuggee.h"

#include "base/containers.h"
#include "base/text.h"
#include "target/core_file.h"
#include "target/debugger_process.h"

namespace mpiwhy {
namespace {

// "TID NUMBER PC SP INLINED_INSIDE"
std::optional<FrameSelection> parse_selection(std::string_view payload) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view field : split(payload, " "))
    numbers.push_back(parse_number(field).value_or(0));
  if (numbers.size() < 5) return std::nullopt;
  return FrameSelection{static_cast<int>(numbers[0]), static_cast<int>(numbers[1]),
                        Address(numbers[2]), Address(numbers[3]), numbers[4]};
}

}  // namespace

Debuggee::Debuggee(Channel& debugger) : channel(debugger) {
  std::vector<ThreadState>* listed = &threads;
  channel.send("describe");
  for (auto message = channel.receive(); message && message->verb != "done";
       message = channel.receive()) {
    const auto& [verb, payload] = *message;
    if (verb == "debugger") debugger_name = payload;
    if (verb == "core") core = payload;
    if (verb == "pid") pid = parse_int(payload);
    if (verb == "held") listed = &also_held[parse_int(payload).value_or(0)];
    if (verb == "thread") listed->push_back(parse_thread_message(payload));
    if (verb == "file") files.push_back(payload);
    if (verb == "frame") selection = parse_selection(payload);
    if (verb == "watched") {
      for (const std::string_view line : split(payload, "\n")) watched_calls.emplace_back(line);
    }
    if (verb == "error") throw Error("{}", payload);
  }
}

Job Debuggee::read(CollectOptions options, Extent extent, const RemoteOptions& remote) const {
  append(options.files, files);
  options.held_by_debugger = also_held;
  Collector collector(std::move(options));
  if (core) {
    // The debugger would give a file's bytes for the pages that the core lacks.
    collector.add(*core, [&] { return open_core(*core, *core); });
    if (extent != Extent::kProcess) collector.add_siblings_of_core(*core);
  } else if (pid) {
    collector.add(fmt::format("pid {}", *pid),
                  [&] { return open_debugger_process(channel, *pid, threads); });
    if (extent != Extent::kProcess) collector.add_siblings_of_process(*pid);
    if (extent == Extent::kJob) add_other_nodes(collector, *pid, remote);
  } else {
    collector.note_unread(
        {"the debugger", "has no process and no core: run the program, attach, or open a core"});
  }
  return collector.finish();
}

}  // namespace mpiwhy
