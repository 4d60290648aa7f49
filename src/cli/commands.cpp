#include "cli/commands.h"

#include <array>

#include "base/containers.h"
#include "report/report.h"

namespace mpiwhy {
namespace {

using Where = Command::Where;

constexpr auto kCommands = std::to_array<Command>({
    {"why", "What went wrong, the evidence, and what to do (the default).", Where::kEverywhere,
     render_why, true},
    {"alloc", "Who provides malloc and free, and which heap owns an address.", Where::kEverywhere,
     render_alloc},
    {"heap", "Each rank's memory: by allocator, and with run --heap by line.", Where::kEverywhere,
     render_heap, true},
    {"threads", "Every thread, what it waits for, and who holds that.", Where::kEverywhere,
     render_threads},
    {"ranks", "The whole job: merged stacks, MPI calls, and who waits for whom.",
     Where::kEverywhere, render_ranks, true},
    {"cuda", "Which rank, thread and library owns which context, on which GPU.", Where::kEverywhere,
     render_cuda, true},
    {"print", "print EXPRESSION: its value on every rank, equal values folded.", Where::kEverywhere,
     render_print, true},
    {"verdict", "The cause, in one line.", Where::kEverywhere, render_verdict, true},
    {"run", "Run a job, and report when it crashes or hangs.", Where::kShell},
    {"check", "Before a run: what would a program load here, and does it clash?", Where::kShell},
    {"rank", "rank N: make that rank the debugger's target.", Where::kDebugger},
    {"frame", "Select the rank, thread and frame that the verdict blames.", Where::kDebugger},
    {"set", "set verdict on|off: print the verdict at a fatal signal, or not.", Where::kDebugger},
    {"gdb", "Start GDB with these commands loaded; its arguments follow.", Where::kShell},
    {"lldb", "Start LLDB with these commands loaded; its arguments follow.", Where::kShell},
    {"help", "List the commands and options."},
});

constexpr std::string_view kShellUsage =
    "  mpiwhy [VIEW] [OPTIONS] FILE...  cores, folders, logs or snapshots; - is stdin\n"
    "  mpiwhy [VIEW] [OPTIONS] -p PID   a running job, from its launcher or any rank\n"
    "  mpiwhy [VIEW] [OPTIONS] --job ID a Slurm job, on all of its nodes\n"
    "  mpiwhy print EXPRESSION ...      with files, -p PID or --job ID\n"
    "  mpiwhy run [OPTIONS] -- LAUNCH...\n"
    "  mpiwhy check [OPTIONS] -- PROGRAM\n"
    "  mpiwhy gdb|lldb ARGS...\n";
constexpr std::string_view kDebuggerUsage =
    "  mpiwhy [VIEW] [OPTIONS]\n"
    "  mpiwhy alloc [OPTIONS] [EXPRESSION]\n"
    "  mpiwhy print [OPTIONS] EXPRESSION\n"
    "  mpiwhy rank N\n";

}  // namespace

std::span<const Command> commands() { return kCommands; }

const Command& command_named(std::string_view name) {
  return *find_first(kCommands, [&](const Command& each) { return each.name == name; });
}

std::string overview(FrontEnd front) {
  std::string text = fmt::format("Says why an MPI job crashed or hung.\n\nUsage:\n{}\nCommands:\n",
                                 front == FrontEnd::kShell ? kShellUsage : kDebuggerUsage);
  for (const Command& command : kCommands) {
    if (command.works_in(front)) text += fmt::format("  {:<9}{}\n", command.name, command.summary);
  }
  return text;
}

}  // namespace mpiwhy
