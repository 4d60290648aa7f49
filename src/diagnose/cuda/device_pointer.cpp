// cuda-device-pointer-on-host: the processor was made to touch a GPU's memory.
#include <algorithm>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/cuda/rules.h"
#include "wording/activity.h"
#include "wording/allocators.h"
#include "wording/cuda.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kId = "cuda-device-pointer-on-host";

bool is_in_ucx(const Frame& frame) {
  const std::string path = frame.module.value_or("");
  return base_name(path).starts_with("libucp.") || base_name(path).starts_with("libuct");
}

const Operation* crashed_call(const Snapshot& process) {
  const auto& call = process.crashed_thread()->mpi;
  return call && !call->is_in_callback ? &*call : nullptr;
}

void add_pointer(const Snapshot& process, Pointer pointer, const std::string& lead,
                 Finding& finding) {
  pointer.certainty = finding.certainty;  // That MPI was given it adds to what its mapping shows.
  finding.evidence.push_back(
      fmt::format("{} {}, which is {}", lead, pointer.address, pointer_phrase(process, pointer)));
  finding.evidence.push_back(pointer.how);
}

void blame_layers(const CudaState& cuda, Finding& finding) {
  std::vector<std::string> names;
  for (const TransportLayer& layer : cuda.layers) {
    finding.evidence.push_back(describe(layer));
    if (layer.takes_device_pointers != false) continue;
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
  const Operation* call = crashed_call(process);
  const auto frames = process.crash_frames();
  const bool under_mpi = call != nullptr || std::any_of(frames.begin(), frames.end(), is_in_ucx);
  // Memory that merely allows no access could be anything; a copy under MPI makes it a GPU's.
  const bool is_recorded = pointer.certainty == Certainty::kProved;
  if (!is_recorded && !under_mpi) return std::nullopt;

  Finding finding{std::string(kId), is_recorded ? Certainty::kProved : Certainty::kLikely};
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
  const auto takes = [](const TransportLayer& each) { return each.takes_device_pointers != false; };
  return !cuda.layers.empty() && std::none_of(cuda.layers.begin(), cuda.layers.end(), takes);
}

Finding device_buffer(const Snapshot& process, const Thread& thread) {
  const Pointer& pointer = *thread.mpi->device_buffer;
  Finding finding{std::string(kId), std::max(pointer.certainty, Certainty::kLikely),
                  Severity::kHazard};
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
  return process.crash && process.crash->signal == SIGABRT && crashed_call(process) != nullptr &&
         !process.crash->allocator_call;
}

// Only the receiver of a large message dies, so the sender's core is seldom there.
std::optional<Finding> failed_fetch(const Snapshot& process) {
  const auto is_kernel_copy = [](const Frame& each) {
    return base_name(each.module.value_or("")).starts_with("libuct_cma");
  };
  const auto frames = process.crash_frames();
  if (!process.cuda || !process.cuda->is_initialized || !no_layer_takes_them(*process.cuda) ||
      std::none_of(frames.begin(), frames.end(), is_kernel_copy))
    return std::nullopt;
  Finding finding{std::string(kId), Certainty::kPossible, Severity::kHazard};
  finding.evidence = {fmt::format("UCX aborted while the kernel copied a message for {}",
                                  describe(*crashed_call(process))),
                      "if its error output says \"Bad address\", the other rank's buffer was not "
                      "the host's memory"};
  blame_layers(*process.cuda, finding);
  finding.summary =
      "another rank may have given a device pointer to an MPI that lacks CUDA support";
  return finding;
}

}  // namespace

std::optional<Finding> device_pointer_on_host(const Snapshot& process) {
  if (!process.cuda) return std::nullopt;
  if (process.cuda->fault) return fault_on_device_memory(process);
  const auto lacks = [](const TransportLayer& each) { return each.takes_device_pointers == false; };
  if (!has_aborted_in_mpi(process) || !crashed_call(process)->device_buffer ||
      find_first(process.cuda->layers, lacks) == nullptr)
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

void blame_device_buffers(Diagnosis& job) {
  const auto is_unexplained = [&](const Death& each) {
    return !each.cause && has_aborted_in_mpi(job.processes[each.processes.front()]);
  };
  Death* death = find_first(job.deaths, is_unexplained);
  Finding* found = find_first(job.findings, [](const Finding& each) {
    return each.id == kId && each.severity == Severity::kHazard;
  });
  if (death == nullptr) return;
  if (found == nullptr) {
    auto hazard = failed_fetch(job.processes[death->processes.front()]);
    if (!hazard) return;
    hazard->processes = death->processes;
    return job.findings.push_back(std::move(*hazard));
  }
  Finding cause = *found;
  cause.severity = Severity::kCause;
  cause.certainty = Certainty::kLikely;
  cause.evidence.front() = fmt::format(
      "in {}, {}", process_name(job.processes[cause.processes.front()]), cause.evidence.front());
  cause.evidence.push_back(
      fmt::format("{} aborted inside MPI, as a receiver does that cannot fetch the sender's buffer",
                  process_name(job.processes[death->processes.front()])));
  job.findings.erase(job.findings.begin() + (found - job.findings.data()));
  // That the others wait for the dead rank is only a consequence.
  const auto is_consequence = [&](const Finding& each) {
    return each.id == "rank-died" && each.processes == death->processes;
  };
  if (Finding* consequence = find_first(job.findings, is_consequence)) {
    *consequence = std::move(cause);
    death->cause = consequence - job.findings.data();
    return;
  }
  job.findings.insert(job.findings.begin(), std::move(cause));
  for (Death& each : job.deaths) {
    if (each.cause) ++*each.cause;
  }
  death->cause = 0;
}

}  // namespace mpiwhy
