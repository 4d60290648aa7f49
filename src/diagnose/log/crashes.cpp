// What the signal, the address and the stack in a log suggest.
#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/call_evidence.h"
#include "diagnose/crash/telling_addresses.h"
#include "diagnose/log/logged_part.h"
#include "diagnose/log/rules.h"
#include "diagnose/rules.h"
#include "known/allocator_family.h"

namespace mpiwhy {
namespace {

using enum Certainty;

constexpr std::uint64_t kProbeReach = 4096;
// Linux puts the main thread's stack here, at random, and the libraries below.
constexpr Range kMainStack{Address(0x7ffb00000000), Address(0x800000000000)};
constexpr Range kMappings{Address(0x100000000), Address(0x800000000000)};
constexpr std::size_t kFewestRepeats = 12;

bool is_known(const Frame& frame) { return frame.function || frame.module || !frame.pc.is_null(); }

// " in solve() (a.c:3)", or nothing if the log has no stack.
std::string in_place(const Snapshot& process) {
  const Frame* own = own_logged_frame(process);
  const auto& call = process.threads.front().mpi;
  if (call)
    return fmt::format(" in the call of {}{}", call->name,
                       own != nullptr ? " in " + describe(*own) : "");
  return own != nullptr ? " in " + describe(*own) : "";
}

std::string fault_evidence(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const std::string_view verb = !crash.access                     ? "touched"
                                : *crash.access == Access::kRead  ? "read"
                                : *crash.access == Access::kWrite ? "wrote to"
                                                                  : "jumped to";
  return fmt::format("{} {} {}",
                     is_known(crash.frame) && !crash.frame.is_python ? describe(crash.frame) : "it",
                     verb, *crash.address);
}

bool says(const Snapshot& process, std::string_view words) {
  return process.log->message && process.log->message->find(words) != std::string::npos;
}

bool has_frame(const Snapshot& process, std::string_view part) {
  return find_first(process.threads.front().frames, [&](const Frame& each) {
           return (each.function && each.function->find(part) != std::string::npos) ||
                  (each.module && base_name(*each.module).find(part) != std::string::npos);
         }) != nullptr;
}

std::optional<Finding> exhausted_stack(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.signal != SIGSEGV || (crash.address && crash.address->value() < kNullPage))
    return std::nullopt;
  Finding finding{"stack-overflow",
                  kLikely,
                  Severity::kCause,
                  "the stack ran out",
                  {},
                  {"Check that any recursion ends, and move large local arrays to the heap.",
                   "If it needs that much, raise ulimit -s in the job script, or OMP_STACKSIZE."}};
  const auto& frames = process.threads.front().frames;
  std::map<Address, std::size_t> repeats;
  const Frame* repeating = find_first(frames, [&](const Frame& each) {
    return !each.pc.is_null() && !each.inlined && ++repeats[each.pc] == kFewestRepeats;
  });
  if (crash.address && !crash.stack_pointer.is_null() &&
      *crash.address + kProbeReach - crash.stack_pointer < 2 * kProbeReach &&
      crash.access != Access::kExecute) {
    finding.evidence = {fmt::format("{}, beside the stack pointer {}", fault_evidence(process),
                                    crash.stack_pointer)};
  } else if (repeating != nullptr && repeats[repeating->pc] * 2 > frames.size() / 2 &&
             repeating->depth < 2 * kFewestRepeats + 4 && !has_frame(process, "PyEval")) {
    finding.certainty = crash.address && kMainStack.contains(*crash.address) ? kLikely : kPossible;
    finding.evidence = {fmt::format("{} is on the stack again and again", describe(*repeating))};
  } else if (crash.address && kMainStack.contains(*crash.address) &&
             !process.log->access_was_denied &&
             crash.address->value() <
                 0x7fff'f000'0000) {  // Without randomization, libraries are above.
    finding.certainty = kPossible;
    finding.evidence = {
        fault_evidence(process) + ", which is where Linux puts the main thread's stack",
        "an index far outside a local array looks the same"};
  } else {
    return std::nullopt;
  }
  return finding;
}

// The allocator is not glibc's, and fails on a pointer. That is how a foreign pointer shows, but
// so does a damaged heap.
std::optional<Finding> foreign_pointer(const Snapshot& process) {
  const auto& call = process.crash->allocator_call;
  const Module* provider = call ? &process.modules.at(call->provider) : nullptr;
  const bool is_other = provider != nullptr && !provider->path.empty() &&
                        !provider->is_system_runtime() &&
                        family_function(call->symbol)->takes_pointer();
  const bool was_refused = says(process, "Attempt to ") && says(process, "invalid pointer");
  if (!was_refused &&
      !(is_other && (process.crash->signal != SIGABRT || says(process, "invalid pointer"))))
    return std::nullopt;
  Finding finding{"allocator-mismatch", kPossible, Severity::kCause,
                  "memory from one allocator may have been freed by another"};
  if (was_refused)
    finding.evidence.push_back(quoted_from_log(*process.log->message) + ", which is tcmalloc's");
  if (is_other) {
    finding.evidence.push_back(
        fmt::format("{} is {}, in place of glibc's", called_name(*call), provider->path));
    finding.evidence.push_back(caller_evidence(process, *call));
  }
  // glibc frees only what it has allocated itself, and the program cannot have touched that.
  const std::string caller =
      is_other && call->caller_frame ? call->caller_frame->function.value_or("") : "";
  constexpr std::array kFreeTls = {"pthread_create", "_dl_deallocate_tls", "__free_tcb",
                                   "__free_stacks",  "allocate_stack",     "get_cached_stack",
                                   "__nptl_free_"};
  if (std::any_of(kFreeTls.begin(), kFreeTls.end(),
                  [&](const char* each) { return caller.find(each) != std::string::npos; })) {
    finding.certainty = kLikely;
    finding.summary = "memory from one allocator was freed by another";
    finding.evidence.emplace_back(
        "there glibc frees a finished thread's TLS block. Before 2.25 its loader allocates that "
        "with __libc_memalign, which not every allocator defines; MVAPICH2's does not");
  } else {
    finding.evidence.emplace_back("an overrun or a second free can look the same");
  }
  const std::string name(is_other ? base_name(provider->path) : "tcmalloc");
  finding.fix = {fmt::format("If {} is in LD_PRELOAD, unset that for this program.", name),
                 "To see who provides each allocator function: mpiwhy check -- PROGRAM"};
  if (is_other && provider->path.find("gdr") != std::string::npos)
    finding.fix.front() += " For TensorFlow, MVAPICH2-GDR wants MV2_SUPPORT_TENSOR_FLOW=1 instead.";
  return finding;
}

std::optional<Finding> misused_heap(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (says(process, "Invalid deallocation detected") || says(process, "size mismatch detected") ||
      says(process, "<jemalloc>")) {
    const bool is_assertion = says(process, "Failed assertion");
    return Finding{is_assertion ? "heap-corruption" : "invalid-free",
                   kPossible,
                   Severity::kCause,
                   is_assertion
                       ? "jemalloc found its own records damaged"
                       : "jemalloc was given a pointer or a size that is not one of its blocks'",
                   {quoted_from_log(*process.log->message)},
                   {"To catch the mistake itself, rebuild with -fsanitize=address."}};
  }
  // The program's own words show that the allocator did not fail.
  if (crash.abort_message && crash.abort_message->starts_with("terminat")) return std::nullopt;
  auto finding = heap_misuse(process);
  if (finding && finding->id == "invalid-free")
    finding->evidence.emplace_back("glibc says the same of a block from another allocator");
  return finding;
}

std::optional<Finding> smashed_stack(const Snapshot& process) {
  if (!says(process, "stack smashing detected") && !says(process, "buffer overflow detected"))
    return std::nullopt;
  return Finding{"bad-address",
                 kLikely,
                 Severity::kCause,
                 "a write went past the end of an array",
                 {quoted_from_log(*process.log->message)},
                 {fmt::format("Check the sizes of the arrays{}.", in_place(process)),
                  "To catch the write itself, rebuild with -fsanitize=address."}};
}

// The shared rule needs the name of Open MPI's library, which UCX and Intel Fortran do not print.
std::optional<Finding> mpich_handle(const Snapshot& process) {
  if (auto finding = foreign_mpi_handle(process)) return finding;
  const auto& address = process.crash->address;
  const auto& call = process.threads.front().mpi;
  const auto holds_it = [&](const HandleRange& each) {
    return address->value() - each.first < kPageSize;
  };
  if (!address || !call || find_first(kMpichHandles, holds_it) == nullptr) return std::nullopt;
  return Finding{
      "mpi-abi-mismatch",
      kLikely,
      Severity::kCause,
      "code that was built for MPICH runs on Open MPI",
      {fmt::format("{}, inside {}", fault_evidence(process), call->name),
       "that is one of the numbers that MPICH has for handles; Open MPI takes it for a pointer"},
      {"Rebuild it with the mpicc of the MPI in use, or run it with the MPI that it was built for.",
       "To see which libraries this environment loads: mpiwhy check -- PROGRAM"}};
}

// The driver reserves the addresses of a GPU's memory, and allows the processor no access to them.
std::optional<Finding> device_pointer(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const bool is_in_mpi = process.threads.front().mpi || has_frame(process, "libmpi") ||
                         has_frame(process, "libopen-pal") || has_frame(process, "libucp") ||
                         has_frame(process, "mca_");
  const LogClue* copy = process.log->clue(LogClue::Kind::kKernelCopyFailed);
  const bool has_cuda =
      process.log->clue(LogClue::Kind::kCudaInUse) != nullptr || has_frame(process, "cuda");
  if (!crash.address || !kMappings.contains(*crash.address) || !process.log->access_was_denied ||
      !(is_in_mpi || copy != nullptr) || !(has_cuda || copy != nullptr))
    return std::nullopt;
  Finding finding{
      "cuda-device-pointer-on-host",
      has_cuda && is_in_mpi ? kLikely : kPossible,
      Severity::kCause,
      "a GPU's memory was given to an MPI that takes it for the host's",
      {fault_evidence(process) +
       ", which is mapped but allows no such access, as device memory does"},
      {"Use a CUDA-aware MPI and switch that on (MPICH_GPU_SUPPORT_ENABLED=1, MV2_USE_CUDA=1, "
       "or UCX with cuda_copy), or copy the buffer to the host first.",
       "To be sure: mpiwhy run --record -- LAUNCH..."}};
  if (copy != nullptr)
    finding.evidence.push_back(quoted_from_log(copy->line) +
                               ": the kernel could not copy a buffer either");
  if (!has_cuda) finding.evidence.emplace_back("the log does not show that CUDA is in use");
  return finding;
}

std::optional<Finding> null_pointer(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.signal != SIGSEGV || !crash.address) return std::nullopt;
  // A negative index on a null pointer wraps around.
  const std::uint64_t address = crash.address->value();
  if (address >= kNullPage && address < -kPageSize) return std::nullopt;
  return Finding{
      "null-dereference",
      kLikely,
      Severity::kCause,
      crash.access == Access::kExecute ? "a call through a null function pointer"
                                       : "a null pointer was dereferenced",
      {fault_evidence(process) + (address == 0 ? "" : ", a small offset from null")},
      {fmt::format("Find why the pointer used{} is null: it was never set, or an allocation or "
                   "lookup failed unchecked.",
                   in_place(process))}};
}

std::optional<Finding> wrong_address(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (!crash.address) return std::nullopt;
  if (crash.signal == SIGBUS) {
    const bool is_shared = has_frame(process, "vader") || has_frame(process, "btl_sm") ||
                           has_frame(process, "shm") || has_frame(process, "uct_mm");
    return Finding{
        is_shared ? "scratch-full" : "bad-address",
        kPossible,
        Severity::kCause,
        is_shared ? "shared memory could not get a page, as when /dev/shm is full"
                  : "a mapped file has no data at that address",
        {fault_evidence(process) + ", and got SIGBUS"},
        {"Check that /dev/shm and TMPDIR are not full, and that no mapped file, such as the "
         "program, was replaced during the run.",
         "On that node, mpiwhy check -- PROGRAM shows the free space."}};
  }
  return Finding{
      "bad-address",
      kLikely,
      Severity::kCause,
      "the program used an address that is not valid",
      {fault_evidence(process) + (crash.address_is ? ", which is " + *crash.address_is : "")},
      {fmt::format("Check the pointer and the index used{}: out of bounds, freed or never set.",
                   in_place(process)),
       "To see where it went wrong, rerun that rank under valgrind, or rebuild with "
       "-fsanitize=address."}};
}

constexpr std::array kCauses = {exhausted_stack, foreign_pointer, misused_heap, smashed_stack,
                                mpich_handle,    device_pointer,  null_pointer, wrong_address};

}  // namespace

std::optional<Finding> logged_crash(const Snapshot& process) {
  for (const auto rule : kCauses) {
    auto finding = rule(process);
    if (!finding) continue;
    finding->certainty = std::min(finding->certainty, kLikely);
    return finding;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
