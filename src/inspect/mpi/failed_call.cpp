#include "inspect/mpi/failed_call.h"

#include "base/text.h"
#include "inspect/mpi/fatal_error.h"
#include "inspect/mpi/noted_calls.h"

namespace mpiwhy {
namespace {

class FailedCallReader : FailedCallSources {
 public:
  FailedCallReader(const FailedCallSources& sources, Snapshot& snapshot)
      : FailedCallSources(sources), snapshot_(snapshot), noted_(read_noted_calls(code.process())) {}

  void read() {
    for (std::size_t index = 0; index < snapshot_.threads.size() && !snapshot_.mpi_error; ++index)
      read_thread(index);
    // The program had only printed something like MPI's message.
    if (error_code && !snapshot_.mpi_error && snapshot_.exit->kind != Exit::Kind::kAbort)
      snapshot_.exit.reset();
    for (const NotedMpiCall& call : noted_) snapshot_.recent_calls.push_back(describe_noted(call));
    if (!noted_.empty()) note_window_lock();
  }

 private:
  void note_window_lock() {
    const auto waiting = std::count_if(
        snapshot_.threads.begin(), snapshot_.threads.end(),
        [](const Thread& each) { return each.mpi && each.mpi->waits_for_window_lock(); });
    if (count_window_locks(code.process()) <= waiting) return;
    Frame& place = snapshot_.mpi->window_locked_at.emplace();
    for (const MpiCall& call : snapshot_.recent_calls) {
      if (waiting == 0 && call.name.starts_with("MPI_Win_lock")) place = *call.caller;
    }
  }

  void read_thread(std::size_t index) {
    const Thread& thread = snapshot_.threads[index];
    const auto& site = threads.mpi_sites()[index];
    const bool is_ending = snapshot_.has_died() && &thread == snapshot_.ending_thread();
    if (!is_ending && !site) return;
    if (is_ending && site && site->name == "MPI_Abort" && error_code)
      snapshot_.exit->kind = Exit::Kind::kAbort;  // of an MPI that is linked statically
    if (snapshot_.exit && snapshot_.exit->kind == Exit::Kind::kAbort) return;
    const bool has_faulted = is_ending && snapshot_.crash && !snapshot_.crash->raised_by_itself;
    if (!has_faulted) {
      snapshot_.mpi_error =
          find_fatal_error(code, library,
                           {threads.stacks()[index].frames, site ? &*site : nullptr, is_ending,
                            is_ending ? error_code : std::nullopt});
    }
    if (!snapshot_.mpi_error && !is_ending) return;
    if (site && !thread.mpi->is_in_callback) {
      snapshot_.last_call = describe_current(*site);
      add_phase(*site);
    }
    if (!site && has_faulted) snapshot_.last_call = call_under_lost_frames(threads.stacks()[index]);
    if (!snapshot_.mpi_error && is_ending && error_code && site)
      snapshot_.mpi_error = MpiError{std::string(site->name)};
    if (!snapshot_.mpi_error) return;
    drop_default_class(*snapshot_.mpi_error);
    if (!snapshot_.crash && !is_ending) {
      snapshot_.exit = Exit{Exit::Kind::kStatus, std::nullopt, thread.tid, true};
      snapshot_.sent_signal.reset();
    }
    count_objects(*snapshot_.mpi_error);
  }

  // A call outside MPI_Init and MPI_Finalize is an error, whether MPI says so or crashes in it.
  void add_phase(const CallSite& site) {
    const auto is_running = queries.is_running();
    const CallKind kind = site.signature.kind;
    if (!is_running || *is_running || kind == CallKind::kInit) return;
    const bool is_before = queries.is_before_init();
    if ((kind == CallKind::kFinalize && !snapshot_.mpi_error && !error_code) ||
        site.name.starts_with("MPI_Session_") || (is_before && site.name.starts_with("MPI_T_")))
      return;
    if (!snapshot_.mpi_error) snapshot_.mpi_error = MpiError{std::string(site.name)};
    snapshot_.mpi_error->phase =
        is_before ? MpiError::Phase::kBeforeInit : MpiError::Phase::kAfterFinalize;
    snapshot_.mpi_error->error_class.clear();  // Open MPI then aborts with 1, which is no class.
  }

  // Open MPI aborts with 1 where it has no class, and that is MPI_ERR_BUFFER's number too.
  void drop_default_class(MpiError& error) const {
    const auto& call = snapshot_.last_call;
    const bool has_buffer = call && call->argument("buf buffer sendbuf recvbuf") != nullptr;
    if (library.code_base == MpiCodeBase::kOpenMpi && error.error_class == "MPI_ERR_BUFFER" &&
        !has_buffer)
      error.error_class.clear();
  }

  void count_objects(MpiError& error) {
    if (library.code_base == MpiCodeBase::kOpenMpi) {
      error.communicators = count_open_mpi_communicators(code.process(), library);
      if (requests) error.requests = requests->active.size();
    } else {
      error.communicators = count_mpich_communicators(code.process(), library.module);
      if (requests) error.requests = requests->held;
    }
  }

  MpiCall describe_noted(const NotedMpiCall& noted) {
    MpiCall call =
        describer.describe(*noted.prototype, {noted.arguments.begin(), noted.arguments.end()});
    call.caller = symbolizer.frames_at(noted.return_address, noted.return_address - 1, 0).front();
    call.round = noted.number;
    return call;
  }

  // A call may overwrite the frames that lead to it. Its note is left.
  std::optional<MpiCall> call_under_lost_frames(const UnwoundStack& stack) {
    constexpr std::uint64_t kMaxLostBytes = 1U << 16U;
    const UnwoundFrame& outermost = stack.frames.back();
    if (!stack.cut_because || noted_.empty() ||
        !(library.module.contains(outermost.site()) ||
          library.internals.contains(outermost.site())) ||
        noted_.back().stack_pointer - outermost.sp() > kMaxLostBytes)
      return std::nullopt;
    return describe_noted(noted_.back());
  }

  MpiCall describe_current(const CallSite& site) {
    const MpiPrototype* prototype = mpi_prototype(site.name);
    if (prototype == nullptr) return {std::string(site.name)};
    // A note is of this call if it was made on this stack, at this height or in a binding's frames.
    const auto frames = site.call.frames;
    const Address innermost = frames[site.call.callee].sp();
    const Address outermost = frames[std::min(site.caller, frames.size() - 1)].sp();
    for (std::size_t index = noted_.size(); index-- > 0;) {
      const NotedMpiCall& noted = noted_[index];
      if (noted.prototype == prototype && Range{innermost, outermost}.contains(noted.stack_pointer))
        return describe_noted(noted);
    }
    std::vector<Parameter> parameters;
    for (const std::string_view name : split(prototype->parameters, " "))
      parameters.push_back(
          {static_cast<std::uint32_t>(parameters.size()), is_int_parameter(name, library.abi)});
    std::vector<std::optional<std::uint64_t>> words;
    for (const auto& each : recover_arguments(code, site.call, parameters))
      words.push_back(each && each->exact ? std::optional(each->value) : std::nullopt);
    return describer.describe(*prototype, words);
  }

  Snapshot& snapshot_;
  std::vector<NotedMpiCall> noted_;
};

}  // namespace

void read_failed_call(const FailedCallSources& sources, Snapshot& snapshot) {
  FailedCallReader(sources, snapshot).read();
}

}  // namespace mpiwhy
