// cuda-device-pointer-on-host: the CPU accessed a GPU's memory.
#include <algorithm>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "known/addresses.h"
#include "wording/activity.h"
#include "wording/allocators.h"
#include "wording/cuda.h"

namespace mpiwhy {
namespace {

bool refuses_device_pointers(const TransportLayer& layer) {
  return layer.takes_device_pointers == false;
}

void add_pointer(const Snapshot& process, Pointer pointer, const std::string& lead,
                 Finding& finding) {
  pointer.certainty = finding.certainty;  // Its use in MPI may make it more certain.
  finding.evidence.push_back(
      fmt::format("{} {}, which is {}", lead, pointer.address, pointer_phrase(process, pointer)));
  finding.evidence.push_back(pointer.how);
}

void blame_layers(const CudaState& cuda, Finding& finding) {
  std::vector<std::string> names;
  for (const TransportLayer& layer : cuda.layers) {
    finding.evidence.push_back(describe(layer));
    if (!refuses_device_pointers(layer)) continue;
    names.push_back(layer.name);
    finding.fix.push_back(layer.remedy);
  }
  if (names.empty()) {
    finding.summary = "MPI treated a device pointer as host memory";
    finding.fix = {
        "Check that this call, its datatype and its operator support device memory in this MPI. "
        "Under UCX, try UCX_MEMTYPE_CACHE=n."};
  } else {
    finding.summary = fmt::format("a device pointer was given to {}, which lack{} CUDA support",
                                  list_in_words(names), names.size() == 1 ? "s" : "");
  }
  finding.fix.emplace_back(
      "Or copy the data to a host buffer with cudaMemcpy, and give MPI that. Many programs have a "
      "switch for it, such as \"GPU-aware MPI: off\".");
}

std::optional<Finding> fault_on_device_memory(const Snapshot& process) {
  const Pointer& pointer = *process.cuda->fault;
  const Operation* call = process.crashed_call();
  const bool under_mpi = call != nullptr || has_crash_frame_in(Component::kUcx, process);
  // Inaccessible memory could be anything, but if MPI was copying it, it is probably a GPU's.
  const bool is_recorded = pointer.certainty != Certainty::kPossible;
  if (!is_recorded && !under_mpi) return std::nullopt;

  Finding finding{std::max(pointer.certainty, Certainty::kLikely)};
  add_pointer(process, pointer,
              fmt::format("{} {}", describe(process.crash->frame),
                          process.crash->access == Access::kWrite ? "wrote to" : "read"),
              finding);
  const Frame* caller = process.responsible_frame();
  const std::string place = describe(caller != nullptr ? *caller : process.crash->frame);
  if (under_mpi) {
    if (call != nullptr)
      finding.evidence.push_back(fmt::format("that is inside {}, called by {}", call->name, place));
    blame_layers(*process.cuda, finding);
  } else {
    finding.summary = "code on the host used a device pointer";
    finding.fix = {
        fmt::format("In {}, copy the data to the host with cudaMemcpy first, or allocate it with "
                    "cudaMallocManaged.",
                    place)};
  }
  return finding;
}

// Open MPI without CUDA still passes a device pointer on to a UCX that has it.
bool no_layer_takes_them(const CudaState& cuda) {
  return !cuda.layers.empty() && all_of(cuda.layers, refuses_device_pointers);
}

Finding device_buffer(const Snapshot& process, const Thread& thread) {
  const Pointer& pointer = *thread.mpi->device_buffer;
  Finding finding{std::max(pointer.certainty, Certainty::kLikely), Severity::kHazard};
  const Frame* caller = process.place_of(thread);
  add_pointer(
      process, pointer,
      fmt::format("{}{} was given", thread.mpi->name,
                  caller != nullptr ? fmt::format(", called by {},", describe(*caller)) : ""),
      finding);
  blame_layers(*process.cuda, finding);
  return finding;
}

bool has_aborted_in_mpi(const Snapshot& process) {
  return process.crash && process.crash->signal == SIGABRT && process.crashed_call() != nullptr &&
         !process.crash->allocator_call;
}

// Only the receiver of a large message dies, so the sender's core is seldom there.
std::optional<Finding> failed_fetch(const Snapshot& process) {
  if (!process.cuda || !process.cuda->is_initialized || !no_layer_takes_them(*process.cuda) ||
      !has_crash_frame_in(Component::kKernelCopyTransport, process))
    return std::nullopt;
  Finding finding{Certainty::kPossible, Severity::kHazard};
  finding.evidence = {fmt::format("UCX aborted while the kernel copied a message for {}",
                                  describe(*process.crashed_call())),
                      "if its error output says \"Bad address\", the other rank's buffer was not "
                      "the host's memory"};
  blame_layers(*process.cuda, finding);
  finding.summary =
      "another rank may have given a device pointer to an MPI that lacks CUDA support";
  return finding;
}

// The driver reserves the addresses of a GPU's memory, and allows the processor no access to them.
std::optional<Finding> denied_access_under_mpi(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (!crash.address || !kMappings.contains(*crash.address) || !process.log->access_was_denied)
    return std::nullopt;
  const bool is_in_mpi =
      process.crashed_call() != nullptr || has_crash_frame_in(Component::kMpi, process);
  const bool has_cuda = process.log->clue(LogClue::Kind::kCudaInUse) != nullptr ||
                        has_crash_frame_in(Component::kCuda, process);
  const LogClue* copy = process.log->clue(LogClue::Kind::kKernelCopyFailed);
  if (copy == nullptr && !(is_in_mpi && has_cuda)) return std::nullopt;
  Finding finding{has_cuda && is_in_mpi ? Certainty::kLikely : Certainty::kPossible,
                  Severity::kCause,
                  "",
                  {access_evidence(process) +
                   ", which is mapped but allows no such access, as device memory does"}};
  if (copy != nullptr)
    finding.evidence.push_back(quoted_from_log(copy->line) +
                               ": the kernel could not copy a buffer either");
  if (!has_cuda) finding.evidence.emplace_back("the log does not show that CUDA is in use");
  blame_layers({}, finding);
  finding.fix.front() =
      "Use a CUDA-aware MPI and switch that on: MPICH_GPU_SUPPORT_ENABLED=1, MV2_USE_CUDA=1, or "
      "UCX with cuda_copy.";
  finding.fix.emplace_back("To be sure: mpiwhy run --record -- LAUNCH...");
  return finding;
}

}  // namespace

std::optional<Finding> device_pointer_on_host(const Snapshot& process) {
  if (!process.was_read()) return denied_access_under_mpi(process);
  if (!process.cuda) return std::nullopt;
  if (process.cuda->fault) return fault_on_device_memory(process);
  if (!has_aborted_in_mpi(process) || !process.crashed_call()->device_buffer ||
      !any_of(process.cuda->layers, refuses_device_pointers))
    return std::nullopt;
  // The kernel copies a large message, and says "Bad address" where the processor would fault.
  Finding finding = device_buffer(process, *process.crashed_thread());
  finding.severity = Severity::kCause;
  finding.certainty = Certainty::kLikely;
  finding.evidence.emplace_back("the library aborted inside that call");
  return finding;
}

std::optional<Finding> device_buffer_in_call(const Snapshot& process) {
  if (!process.cuda || !no_layer_takes_them(*process.cuda)) return std::nullopt;
  const Thread* thread = find_first(
      process.threads, [](const Thread& each) { return each.mpi && each.mpi->device_buffer; });
  return thread != nullptr ? std::optional(device_buffer(process, *thread)) : std::nullopt;
}

// A receiver aborts inside MPI if it cannot fetch the sender's buffer.
std::optional<Finding> device_buffer_of_sender(const Job& job, const Snapshot& dead) {
  if (!dead.was_read() || !has_aborted_in_mpi(dead)) return std::nullopt;
  std::optional<Finding> cause;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    auto buffer = device_buffer_in_call(job.processes[index]);
    if (!buffer || (cause && cause->summary != buffer->summary)) continue;
    if (!cause) cause = std::move(buffer);
    cause->processes.push_back(index);
  }
  if (!cause) return failed_fetch(dead);
  cause->severity = Severity::kCause;
  cause->certainty = Certainty::kLikely;
  cause->evidence.front().insert(
      0, fmt::format("in {}, ", process_name(job.processes[cause->processes.front()])));
  cause->evidence.push_back(
      process_name(dead) +
      " aborted inside MPI, as a receiver does that cannot fetch the sender's buffer");
  return cause;
}

}  // namespace mpiwhy
