#include "logs/snapshots.h"

#include <algorithm>
#include <csignal>
#include <functional>

#include "base/containers.h"
#include "base/text.h"
#include "known/addresses.h"
#include "known/allocator_family.h"
#include "known/launchers.h"
#include "known/mpi_prototypes.h"
#include "known/names.h"
#include "logs/error_forms.h"
#include "logs/frame_roles.h"
#include "logs/regex.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kMaxAllocatorDepth = 16;
constexpr int kPetscSignalCode = 59;

using Role = Author::Role;

// Among the stacks of all threads, the one that got the signal.
const PrintedStack* failing_stack(const Report& report) {
  const auto with = [&](auto test) {
    return find_first(report.stacks,
                      [&](const PrintedStack& each) { return !each.frames.empty() && test(each); });
  };
  if (const auto* stack = with([](const auto& each) { return each.is_current; })) return stack;
  const PrintedStack* stack = with([&](const PrintedStack& each) {
    return (each.tid != 0 && each.tid == report.tid) ||
           (each.number && each.number == report.thread_number);
  });
  if (stack != nullptr) return stack;
  // GDB prints the innermost frame when it stops, and again for `bt`.
  const PrintedStack* first = with([](const auto& each) { return !each.number; });
  stack = with([&](const PrintedStack& each) {
    return first != nullptr && each.frames.size() > first->frames.size() &&
           each.frames[0].pc == first->frames[0].pc &&
           each.frames[0].function == first->frames[0].function;
  });
  if (stack != nullptr || first != nullptr) return stack != nullptr ? stack : first;
  stack = with([](const PrintedStack& each) {
    return find_first(each.frames, [](const PrintedFrame& frame) {
             return is_function_of(Component::kSignalTrampoline, frame.function);
           }) != nullptr;
  });
  if (stack == nullptr) stack = with([](const auto& each) { return each.number == 1; });
  return stack != nullptr ? stack : with([](const auto&) { return true; });
}

class Builder {
 public:
  Builder(const LoggedProcess& logged, std::span<const LogFile> files, ImageStore& images)
      : logged_(logged), files_(files), images_(images), signal_(logged.signal()) {
    // An exception is taken as caught if another follows it, or if the process ran on for long.
    std::uint64_t last_start = 0;
    for (const Report* each : logged.reports)
      last_start = each->author->is_launcher() ? last_start : each->first_line;
    for (const Report* each : logged.reports) {
      const bool was_caught =
          each->author->ends_with_exception &&
          (each != logged.last_by(each->author) || each->last_line + kMaxLinesNear < last_start);
      if (!was_caught) reports_.push_back(each);
    }
  }

  Snapshot build() {
    process_.source = files_[reports_.front()->file].source;
    process_.rank = logged_.rank;
    process_.pid = logged_.pid;
    if (!logged_.host.empty()) process_.host = logged_.host;
    process_.log.emplace().is_listed_twice = logged_.is_listed_twice;
    for (const Report* report : reports_) {
      add_once(process_.log->reporters, std::string(report->author->name));
      if (report->size) process_.size = report->size;
    }
    add_message();
    add_threads();
    // A stack that was pasted without its heading can still show an abort.
    const auto is_abort = [](const Frame& each) {
      return each.function && is_function_of(Component::kAbort, *each.function);
    };
    if (signal_ == 0 && find_first(process_.threads.front().frames, is_abort) != nullptr)
      signal_ = SIGABRT;
    add_calls();
    add_end();
    add_mpi_error();
    process_.log->is_launcher = is_of_launcher();
    return std::move(process_);
  }

 private:
  template <typename Test>
  const Report* first(Test test) const {
    const auto found = find_first(
        reports_, [&](const Report* each) { return static_cast<bool>(std::invoke(test, *each)); });
    return found != nullptr ? *found : nullptr;
  }

  const Report* first_by(Role role) const {
    return first([&](const Report& each) { return each.author->role == role; });
  }

  const Report* last_ending_with(Ending ending) const {
    const auto found = std::find_if(reports_.rbegin(), reports_.rend(),
                                    [&](const Report* each) { return each->ending == ending; });
    return found != reports_.rend() ? *found : nullptr;
  }

  bool is_of_launcher() const {
    const auto is_launchers = [](const Frame& each) {
      return each.module && is_launcher(base_name(*each.module));
    };
    // A launcher may pass a rank's signal on, so the shell's word counts only with the process's.
    return !logged_.rank && (any_of(process_.threads.front().frames, is_launchers) ||
                             (first_by(Role::kSignalHandler) != nullptr &&
                              first([](const Report& each) {
                                return each.pid != 0 && is_launcher(base_name(each.command));
                              }) != nullptr));
  }

  void add_message() {
    const Report* report = first([](const Report& each) { return !each.text.empty(); });
    if (report == nullptr) return;
    std::string_view text = trim(report->text);
    if (text.ends_with(", error stack:")) text = text.substr(0, text.rfind(','));
    // Pasting changes the spaces.
    std::vector<std::string> words;
    for (const std::string_view word : split(text, " \t")) words.emplace_back(word);
    if (!report->more_text.empty() && !words.empty()) words.back() += ':';
    for (const std::string_view word : split(report->more_text, " \t")) words.emplace_back(word);
    process_.log->message = join(words, " ");
    if (report->author->ends_with_exception)
      process_.python = PythonState{.exception = process_.log->message};
    if (report->author->role != Role::kAborter) return;
    abort_message_ = process_.log->message;
    static const Regex thrown(
        R"(instance of '([^']*)'|uncaught exception of type (\S+?):?(?:\s|$))");
    static const Regex what(R"(uncaught exception of type \S+: (.+))");
    if (!text.starts_with("terminat")) return;
    CxxException& exception = process_.exception.emplace();
    exception.is_absent = text.find("without an active") != std::string_view::npos;
    if (const std::string_view type = thrown.group_in(text); !type.empty()) exception.type = type;
    const std::string_view said =
        report->more_text.empty() ? what.group_in(text) : trim(report->more_text);
    if (!said.empty()) exception.what = said;
  }

  void add_mpi_error() {
    static const Regex of_mpi4py(R"(^mpi4py\.MPI\.Exception: (.*))");
    static const Regex binding(R"(^mpi4py\.MPI\.\w+\.(\w+)$)");
    static const Regex error_class(R"(\b(MPI_ERR_[A-Z_]+))");
    static const Regex routine(R"(MPI routine \((?:internal|P?MPI)_(\w+)\))");
    static const Regex early(R"(called before MPI_INIT|before initializing MPI)");
    static const Regex late(R"(called after MPI_FINALIZE|routine (?:\S+ )?after finalizing)");
    const Report* worded = first([](const Report& each) {
      return !each.text.empty() || (each.ending == Ending::kMpiError && !each.call.empty());
    });
    if (worded == nullptr) return;
    MpiError error;
    if (worded->ending == Ending::kMpiError) {
      error.message = worded->all_lines.empty() ? worded->text : worded->all_lines;
      if (worded->text.empty() && !process_.log->message)
        process_.log->message = "An error occurred in " + worded->call;
    } else {
      error.message = of_mpi4py.group_in(worded->text);
    }
    if (error.message.empty()) return;
    if (const auto& call = process_.threads.front().mpi) error.call = call->name;
    for (const Frame& frame : process_.threads.front().frames) {
      const std::string_view method = frame.function ? binding.group_in(*frame.function) : "";
      if (std::string name = "MPI_" + capitalized(std::string(method)); mpi_prototype(name))
        error.call = std::move(name);
    }
    if (const auto name = routine.group_in(error.message); !name.empty())
      error.call = fmt::format("MPI_{}", name);
    error.error_class = error_class.group_in(error.message);
    if (early.is_in(error.message)) error.phase = MpiError::Phase::kBeforeInit;
    if (late.is_in(error.message)) error.phase = MpiError::Phase::kAfterFinalize;
    process_.mpi_error = std::move(error);
  }

  ReadStack read(const Report& report, const PrintedStack& stack) {
    return read_stack(report, stack, files_[report.file], images_, process_);
  }

  // The first handler to run has the stack of the original fault.
  void add_threads() {
    const auto has_stack = [](const Report& each) { return failing_stack(each) != nullptr; };
    const Report* native = first([&](const Report& each) {
      return has_stack(each) && !each.author->prints_python && each.author->role != Role::kKernel;
    });
    if (native == nullptr) native = first_by(Role::kKernel);
    const Report* python = first([&](const Report& each) {
      return has_stack(each) && each.author->prints_python && !each.author->ends_with_exception;
    });
    if (python == nullptr && (signal_ == 0 || is_sent_signal(signal_)))
      python =
          first([&](const Report& each) { return has_stack(each) && each.author->prints_python; });

    ReadStack failing = native != nullptr ? read(*native, *failing_stack(*native)) : ReadStack();
    starts_at_fault_ = failing.starts_at_fault;
    std::vector<Frame>& frames = failing.thread.frames.edit();
    if (python != nullptr) {
      const SharedVector<Frame> inner = read(*python, *failing_stack(*python)).thread.frames;
      const auto at = std::find_if(frames.begin(), frames.end(), [](const Frame& each) {
        return each.function && is_function_of(Component::kPythonInterpreter, *each.function);
      });
      const std::size_t depth = at != frames.end() ? at->depth : frames.size();
      for (auto each = frames.insert(at, inner.begin(), inner.end());
           each != frames.end() && each->is_python; ++each)
        each->depth = depth;
    }
    const Report* placed = first([](const Report& each) { return each.source_line != 0; });
    if (frames.empty() && placed != nullptr)
      frames.push_back({.file = placed->source_file, .line = placed->source_line});
    if (const Report* with_tid = first([](const Report& each) { return each.tid != 0; }))
      failing.thread.tid = with_tid->tid;
    process_.log->stack_was_dropped =
        frames.empty() && first(&Report::stack_was_dropped) != nullptr;
    if (!starts_at_fault_)
      process_.log->notes.emplace_back(
          "The log begins in the middle of the stack: the faulting frame is missing.");
    process_.threads.push_back(std::move(failing.thread));

    for (const Report* report : {native, python}) {
      if (report == nullptr) continue;
      for (const PrintedStack& stack : report->stacks) {
        const bool is_other_thread = stack.number || report->author->prints_python;
        if (&stack != failing_stack(*report) && is_other_thread && !stack.frames.empty())
          process_.threads.push_back(read(*report, stack).thread);
      }
    }
  }

  ModuleIndex module_index(const std::string& path) {
    auto& modules = process_.modules.edit();
    const Module* known =
        find_first(modules, [&](const Module& each) { return each.path == path; });
    if (known == nullptr) known = &modules.emplace_back(module_named(path));
    return known - modules.data();
  }

  void add_calls() {
    for (Thread& thread : process_.threads) {
      for (const Frame& frame : thread.frames) {
        if (frame.module) module_index(*frame.module);
        if (auto name = mpi_call_of(frame))
          thread.mpi = Operation{.name = std::move(*name), .caller_depth = frame.depth + 1};
      }
    }
    Thread& thread = process_.threads.front();
    const Report* error = first([](const Report& each) {
      return !each.call.empty() && !each.call.starts_with("MPIR_") &&
             !each.call.starts_with("MPID");
    });
    if (!thread.mpi && error != nullptr) {
      const std::string_view name = error->call;
      thread.mpi = Operation{
          .name = fmt::format("MPI{}", name.substr(std::min(name.find('_'), name.size())))};
    }

    std::span<const Frame> frames = thread.frames;
    std::size_t depth = thread.mpi ? thread.mpi->caller_depth : 0;
    allocator_call_ = find_allocator_call(frames);
    if (allocator_call_ && allocator_call_->caller_frame)
      depth = std::max(depth, allocator_call_->caller_frame->depth);
    const auto is_own = [&](const Frame& each) {
      return (each.depth >= depth || each.is_python) &&
             (!is_runtime_frame(each) || (each.line && !each.function));
    };
    const bool has_faulted = signal_ != 0 && signal_ != SIGABRT;
    const Frame* own = find_first(frames, [&](const Frame& each) {
      return is_own(each) && (has_faulted || !is_error_routine(each.function.value_or("")));
    });
    if (own == nullptr) own = find_first(frames, is_own);
    if (own != nullptr && own->is_python) own = own_python_frame(frames);
    if (own != nullptr) process_.log->own_frame = own - frames.data();
  }

  std::optional<AllocatorCall> find_allocator_call(std::span<const Frame> frames) {
    const auto is_allocator = [](const Frame& each) {
      return allocator_function_of(each).has_value();
    };
    const auto near = frames.first(std::min(frames.size(), kMaxAllocatorDepth));
    const auto inner = std::find_if(near.begin(), near.end(), is_allocator);
    if (inner == near.end()) return std::nullopt;
    const auto caller =
        std::find_if_not(frames.begin() + (inner - near.begin()), frames.end(), is_allocator);
    const Frame& entry = *std::prev(caller);
    AllocatorCall call;
    call.symbol = allocator_function_of(entry).value_or("");
    call.provider = module_index(entry.module.value_or(""));
    if (inner->module) call.heap = module_index(*inner->module);
    if (family_function(call.symbol)->takes_pointer())
      call.pointer_unknown_because = "a log does not show it";
    if (caller == frames.end()) return call;
    call.caller_frame = *caller;
    if (caller->module) call.caller = module_index(*caller->module);
    return call;
  }

  void add_crash() {
    Crash& crash = process_.crash.emplace();
    const Thread& thread = process_.threads.front();
    crash.signal = signal_;
    crash.tid = thread.tid;
    if (starts_at_fault_ && !thread.frames.empty()) crash.frame = thread.frames.front();
    crash.raised_by_itself = signal_ == SIGABRT;
    crash.abort_message = abort_message_;
    crash.allocator_call = allocator_call_;
    crash.caught = first_by(Role::kSignalHandler) != nullptr;

    if (const Report* trap = first([](const Report& each) {
          return each.signal == SIGFPE && each.signal_code > 0 && each.signal_code != SI_KERNEL;
        });
        trap != nullptr && signal_ == SIGFPE)
      crash.arithmetic_code = trap->signal_code;

    // With a code of 0 or less, a process sent the signal, and the "address" is its pid. The
    // kernel's own code goes with a fault that has no address.
    const Report* report = first([&](const Report& each) {
      const int code = each.signal_code.value_or(SEGV_MAPERR);
      return each.address && (each.signal == signal_ || each.signal == 0) && code > 0 &&
             code != SI_KERNEL &&
             (each.signal_code || each.pid == 0 || static_cast<int>(*each.address) != each.pid);
    });
    if (first([](const Report& each) { return each.signal_code == SI_KERNEL; }) != nullptr &&
        report == nullptr) {
      process_.log->notes.emplace_back(
          "The processor gave no address: the pointer was garbage that no address can be, or a "
          "vector was not aligned.");
    }
    if (const Report* kernel = first(&Report::page_fault); kernel != nullptr && report == nullptr) {
      process_.log->notes.emplace_back(
          "On AArch64, the kernel does not print the address of a fault.");
      if (reports_.size() == 1 && !kernel->page_fault->was_denied)
        process_.log->notes.emplace_back(
            "Its line is the same for SIGBUS, as past the end of a mapped file.");
    }
    if (report == nullptr || (signal_ != SIGSEGV && signal_ != SIGBUS)) return;
    crash.address = Address(*report->address);
    const bool was_denied =
        signal_ == SIGSEGV && (report->signal_code == SEGV_ACCERR ||
                               (report->page_fault && report->page_fault->was_denied));
    process_.log->access_was_denied = was_denied;
    crash.misaligned = signal_ == SIGBUS && report->signal_code == BUS_ADRALN &&
                       Range{Address(kNullPage), kMappings.end}.contains(*crash.address);
    if (signal_ == SIGSEGV && (was_denied || report->signal_code))
      crash.address_is = was_denied ? "mapped, but not for that access" : "not mapped";
    if (const Report* kernel = first(&Report::page_fault)) {
      crash.stack_pointer = Address(kernel->stack_pointer.value_or(0));
      crash.access = kernel->page_fault->access;
    }
  }

  void add_end() {
    const Report* abort = last_ending_with(Ending::kMpiAbort);
    const Report* exit = first(&Report::exit_code);
    const bool has_failed =
        process_.log->message || abort != nullptr || last_ending_with(Ending::kMpiError) != nullptr;
    const Report* aborting_handler = first([](const Report& each) {
      return each.author->after_signal == Author::AfterSignal::kCallsMpiAbort;
    });
    const auto end = [&](Exit::Kind kind, std::optional<int> code) {
      process_.exit = Exit{.kind = kind, .code = code, .certainty = Certainty::kLikely};
    };
    if (signal_ != 0 && !is_sent_signal(signal_)) {
      add_crash();
      // Cray's MPI_Abort ends in abort().
      const auto& call = process_.threads.front().mpi;
      if ((abort != nullptr || (call && call->name == "MPI_Abort")) && signal_ == SIGABRT &&
          !abort_message_)
        end(Exit::Kind::kAbort, abort != nullptr ? abort->abort_code : std::nullopt);
    } else if (last_ending_with(Ending::kOomKill) != nullptr) {
      end(Exit::Kind::kOomKill, std::nullopt);
    } else if (signal_ != 0 && (!has_failed || aborting_handler != nullptr)) {
      process_.sent_signal = SentSignal{signal_, std::nullopt};
    } else if (abort != nullptr) {
      end(Exit::Kind::kAbort, abort->abort_code);
      if (abort->abort_code == kPetscSignalCode)
        process_.log->notes.emplace_back("PETSc aborts with 59 when it has caught a signal.");
    } else if (exit != nullptr) {
      end(Exit::Kind::kStatus, exit->exit_code);
      if (const int signal = exit->exit_code.value_or(0) - 128; signal > 0 && signal <= SIGTERM) {
        process_.log->notes.push_back(
            fmt::format("A shell script exits with {} when its program has died of {}.",
                        signal + 128, signal_name(signal)));
      }
    } else if (last_ending_with(Ending::kNoFinalize) != nullptr) {
      end(Exit::Kind::kStatus, std::nullopt);
      process_.exit->was_in_mpi = true;
    } else if (last_ending_with(Ending::kExit) != nullptr) {
      end(Exit::Kind::kStatus, std::nullopt);
    }
    if (reports_.size() == 1 && !reports_[0]->author->sole_note.empty())
      process_.log->notes.emplace_back(reports_[0]->author->sole_note);
  }

  const LoggedProcess& logged_;
  std::span<const LogFile> files_;
  ImageStore& images_;
  int signal_;
  std::vector<const Report*> reports_;
  Snapshot process_;
  std::optional<std::string> abort_message_;
  std::optional<AllocatorCall> allocator_call_;
  bool starts_at_fault_ = true;
};

}  // namespace

Snapshot snapshot_of(const LoggedProcess& process, std::span<const LogFile> files,
                     ImageStore& images) {
  return Builder(process, files, images).build();
}

}  // namespace mpiwhy::logs
