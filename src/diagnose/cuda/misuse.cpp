// cuda-stub-driver, cuda-context-after-fork, cuda-no-current-context and cuda-context-order:
// mistakes within one process. Each is a hazard, unless it fits the way the process crashed.
#include <algorithm>
#include <cctype>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/cuda/node_use.h"
#include "diagnose/rules.h"
#include "wording/activity.h"
#include "wording/allocators.h"
#include "wording/cuda.h"

namespace mpiwhy {
namespace {

Finding hazard(Certainty certainty, std::string summary) {
  return {certainty, Severity::kHazard, std::move(summary)};
}

Finding cause_if(bool explains_crash, Finding finding) {
  if (explains_crash) finding.severity = Severity::kCause;
  return finding;
}

// A program that checks CUDA's results gives up; one that does not may crash inside the driver.
bool gave_up(const Snapshot& process) {
  return process.crash && !process.crash->allocator_call &&
         (process.crash->raised_by_itself || process.crashed_thread()->gpu_wait() != nullptr);
}

bool has_crashed_in(const Snapshot& process, int tid) {
  return process.crash && process.crash->tid == tid;
}

bool mpi_may_use_cuda(const CudaState& cuda) {
  return any_of(cuda.layers,
                [](const TransportLayer& each) { return each.takes_device_pointers != false; });
}

// An MPI that goes through the runtime gets a context from that. A UCX that does not push one needs
// the thread's; under one that does, the thread is not listed as unbound.
bool may_bind_by_itself(const CudaState& cuda) {
  return mpi_may_use_cuda(cuda) && !any_of(cuda.layers, [](const TransportLayer& each) {
           return each.name == "UCX" && each.takes_device_pointers == true;
         });
}

// Whether it has an identifier of CUDA's: cuInit, cudaSuccess, CUDA_SUCCESS, CUresult.
bool names_cuda(std::string_view code) {
  return any_of(split(code, " `'()!=<>&|,*.-"), [](std::string_view word) {
    const bool is_driver_call = word.size() > 2 && word.starts_with("cu") &&
                                std::isupper(static_cast<unsigned char>(word[2])) != 0;
    return is_driver_call || word.starts_with("cuda") || word.starts_with("CUDA") ||
           word == "CUresult";
  });
}

// Whether the crash may follow from a call of the stub. The recorder knows; otherwise, an abort
// message must mention CUDA.
bool may_have_met_stub(const Snapshot& process) {
  if (process.cuda->stub_was_called || process.cuda->all_shown_by == CudaSource::kRecorded)
    return process.cuda->stub_was_called;
  const std::optional<std::string>& message = process.crash->abort_message;
  return !message || names_cuda(std::string_view(*message).substr(
                         std::min(message->find("Assertion"), message->size())));
}

void add_binding_advice(const Snapshot& process, Finding& finding) {
  const auto is_current = [](const CudaContext& each) {
    return each.current_on && !each.current_on->empty();
  };
  if (const CudaContext* context = find_first(process.cuda->contexts, is_current)) {
    finding.evidence.push_back(fmt::format("the context on {} is current on {}, not on this one",
                                           gpu_phrase(*context),
                                           thread_phrase(process, context->current_on->front())));
  }
  finding.fix = {
      "Call cudaSetDevice, or cuCtxSetCurrent, at the start of that thread: a new thread does not "
      "inherit its creator's context."};
}

// A thread that passes only host buffers may still be the one that moves another thread's message.
std::optional<Finding> unbound_in_mpi(const Snapshot& process, const UnboundThread& unbound) {
  const Thread* thread =
      find_first(process.threads, [&](const Thread& each) { return each.tid == unbound.tid; });
  if (thread == nullptr || !thread->mpi || thread->mpi->kind == CallKind::kInit ||
      thread->mpi->kind == CallKind::kFinalize || process.cuda->contexts.empty())
    return std::nullopt;
  const std::optional<Pointer>& buffer = thread->mpi->device_buffer;
  const bool is_harmless = !thread->mpi->buffers.empty() && !mpi_may_use_cuda(*process.cuda);
  if (!buffer && (thread->tid == process.pid || is_harmless)) return std::nullopt;
  const bool may_cope = may_bind_by_itself(*process.cuda);
  Finding finding = hazard(buffer && !may_cope ? Certainty::kLikely : Certainty::kPossible,
                           "a thread calls MPI without a current CUDA context");
  finding.evidence = {
      fmt::format("{} {}", thread_phrase(process, thread->tid), activity(process, *thread)),
      unbound.source == CudaSource::kQueried ? "cuCtxGetCurrent gives null there"
                                             : "no call that was recorded has left it a context",
      buffer
          ? fmt::format("its buffer, {}, is {}", buffer->address, pointer_phrase(process, *buffer))
          : "that does harm only when the call moves device memory, its own or another thread's"};
  if (may_cope) finding.evidence.emplace_back("this MPI may make a context current by itself");
  add_binding_advice(process, finding);
  return cause_if(buffer && has_crashed_in(process, thread->tid) && gave_up(process), finding);
}

}  // namespace

std::optional<Finding> stub_driver(const Snapshot& process) {
  const CudaState& cuda = *process.cuda;
  if (!cuda.stub_because) return std::nullopt;
  Finding finding = hazard(Certainty::kProved,
                           "the CUDA driver that was loaded is the toolkit's stub, which is only "
                           "for linking: every CUDA call fails");
  finding.evidence = {fmt::format("libcuda is {}", cuda.driver.value_or("no longer loaded")),
                      *cuda.stub_because};
  if (cuda.failed_init) {
    finding.evidence.push_back(fmt::format("cuInit returned {} when it was called {}",
                                           cuda.failed_init->result,
                                           origin_phrase(process, *cuda.failed_init)));
  }
  finding.fix = {
      "Take the stubs folder, and any libcuda.so.1 that links into it, out of LD_LIBRARY_PATH and "
      "the program's RPATH. ldconfig -p | grep libcuda shows the real driver on a node with a "
      "GPU."};
  if (!cuda.stub_is_seen) finding.certainty = Certainty::kLikely;
  return cause_if(gave_up(process) && may_have_met_stub(process), finding);
}

std::optional<Finding> use_after_fork(const Snapshot& process) {
  const CudaState& cuda = *process.cuda;
  Finding finding =
      hazard(Certainty::kProved, "a forked child uses CUDA, which its parent had initialized");
  finding.fix = {
      "Fork before the first CUDA call, or start the child with exec or posix_spawn. In Python, "
      "use multiprocessing's \"spawn\" start method."};
  if (const auto& call = cuda.call_after_fork) {
    finding.evidence = {
        fmt::format("the child, pid {}, called {}{}", call->pid, call->function,
                    call->caller() != nullptr ? " in " + describe(*call->caller()) : "")};
    if (cuda.init) {
      finding.evidence.push_back(
          fmt::format("before the fork, cuInit was called {}", origin_phrase(process, *cuda.init)));
    }
    finding.evidence.emplace_back(
        "no context survives a fork, and the child cannot make a new one");
    return cause_if(call->pid == process.pid && gave_up(process), finding);
  }
  // A process that is in its own first cuInit has those mappings too.
  const Thread* thread = find_first(process.threads, [](const Thread& each) {
    return each.gpu_wait() != nullptr && each.wait->call != "cuInit";
  });
  if (!cuda.looks_forked || thread == nullptr || cuda.init) return std::nullopt;
  finding.certainty = thread->wait->call ? Certainty::kLikely : Certainty::kPossible;
  finding.evidence = {
      fmt::format("{} {}", thread_phrase(process, thread->tid), activity(process, *thread)),
      "the process maps /dev/nvidiactl, but has none of the driver's threads, as after a fork"};
  return cause_if(has_crashed_in(process, thread->tid), finding);
}

std::optional<Finding> no_current_context(const Snapshot& process) {
  const std::vector<UnboundThread>& threads = process.cuda->unbound;
  if (const auto* failed = find_first(threads, [](const auto& each) { return each.failed; })) {
    Finding finding = hazard(Certainty::kProved, "a thread used CUDA without a current context");
    finding.evidence = {
        fmt::format("{} returned 201, CUDA_ERROR_INVALID_CONTEXT, when it was called {}",
                    failed->failed->function, origin_phrase(process, *failed->failed)),
        "that thread had no context then, and has bound none since"};
    // A library may try a call just to see whether there is a context.
    if (process.cuda->contexts.empty()) finding.certainty = Certainty::kPossible;
    add_binding_advice(process, finding);
    return cause_if(has_crashed_in(process, failed->tid) && gave_up(process), finding);
  }
  std::optional<Finding> best;
  for (const UnboundThread& thread : threads) {
    auto found = unbound_in_mpi(process, thread);
    if (found && (!best || found->certainty > best->certainty)) best = found;
  }
  return best;
}

std::optional<Finding> context_made_too_early(const Snapshot& process) {
  const CudaState& cuda = *process.cuda;
  Finding finding = hazard(Certainty::kProved, "");
  finding.variant = 1;
  finding.fix = {
      "Choose the device before MPI_Init: call cudaSetDevice with the local rank that the launcher "
      "gives, as in OMPI_COMM_WORLD_LOCAL_RANK or SLURM_LOCALID, or set CUDA_VISIBLE_DEVICES for "
      "each rank in a wrapper."};
  if (const CudaContext* early = misplaced_by_mpi_init(cuda)) {
    finding.summary = "MPI_Init made a context before the program had chosen its GPU";
    for (const CudaContext& each : cuda.contexts) {
      if (!each.creator || each.creator->order < early->creator->order) continue;
      finding.evidence.push_back(
          fmt::format("the context on {}{} was made {}", gpu_phrase(each),
                      &each == early && each.memory
                          ? fmt::format(", which takes {},", size_in_words(*each.memory))
                          : "",
                      origin_phrase(process, *each.creator)));
    }
    return finding;
  }
  if (!cuda.visible.changed_after_init || !cuda.init || cuda.init->phase != MpiPhase::kInInit)
    return std::nullopt;
  finding.summary = "MPI_Init initialized CUDA before the program set CUDA_VISIBLE_DEVICES";
  finding.certainty = Certainty::kLikely;  // It may have been set for a child process.
  finding.evidence = {fmt::format("cuInit was called {}; the driver reads the variable only then",
                                  origin_phrase(process, *cuda.init)),
                      fmt::format("{} now, but was {} then", variable_phrase(cuda.visible.value),
                                  cuda.visible.value_at_init.value_or("not set"))};
  return finding;
}

std::optional<Finding> context_ended_too_early(const Snapshot& process) {
  const CudaState& cuda = *process.cuda;
  // A library that retains and releases a context only to look at it does no harm.
  const auto matters = [](const CudaContext& each) {
    return each.ender &&
           (each.was_used || (each.ender->function.find("Release") == std::string::npos &&
                              each.ender->function != "cuGreenCtxDestroy"));
  };
  const auto last = std::find_if(cuda.ended.rbegin(), cuda.ended.rend(), matters);
  if (last == cuda.ended.rend() || last->ender->phase != MpiPhase::kRunning) return std::nullopt;
  const auto is_left = [](const CudaContext& each) {
    return each.source() != CudaSource::kInferred && !each.is_known_unused() &&
           !(each.creator && each.creator->phase > MpiPhase::kRunning);
  };
  if (any_of(cuda.contexts, is_left)) return std::nullopt;

  const Thread* finalizer = find_first(process.threads, [](const Thread& each) {
    return each.mpi && each.mpi->kind == CallKind::kFinalize;
  });
  const bool crashed = finalizer != nullptr && has_crashed_in(process, finalizer->tid);
  // Until MPI_Finalize is called, the program may yet make another context.
  const bool is_final = finalizer != nullptr || cuda.phase > MpiPhase::kRunning;
  Finding finding = hazard(is_final ? Certainty::kProved : Certainty::kPossible,
                           "a rank's CUDA context was destroyed before MPI_Finalize");
  finding.evidence = {fmt::format("the context on {} was ended with {}, {}", gpu_phrase(*last),
                                  last->ender->function, origin_phrase(process, *last->ender)),
                      crashed ? "the crash is inside MPI_Finalize"
                      : mpi_may_use_cuda(cuda)
                          ? "MPI and UCX give back their streams, events and registered memory "
                            "in MPI_Finalize, and need the context for that"
                          : "this MPI has no CUDA support, but one that has needs the context "
                            "in MPI_Finalize"};
  finding.fix = {
      "Call cudaDeviceReset, or destroy the context, after MPI_Finalize, or not at all."};
  return cause_if(crashed, finding);
}

}  // namespace mpiwhy
