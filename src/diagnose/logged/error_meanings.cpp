#include "diagnose/logged/error_meanings.h"

#include <fmt/format.h>

#include "base/containers.h"

namespace mpiwhy {
namespace {

struct SchedulerAdvice {
  BatchSystem system;
  std::string_view time;
  std::string_view memory;
  std::string_view memory_use;
  std::string_view exclusion;  // {} is the node
};

constexpr auto kSchedulerAdvice = std::to_array<SchedulerAdvice>({
    {BatchSystem::kSlurm, "--time", "--mem or --mem-per-cpu",
     "sacct -j JOB -o JobID,MaxRSS,MaxRSSTask,ReqMem", "--exclude={}"},
    {BatchSystem::kPbs, "-l walltime", "mem= in -l select", "qstat -xf JOB"},
    {BatchSystem::kLsf, "bsub -W", "bsub -M, and -R rusage[mem=...]", "bhist -l JOB",
     "-R \"select[hname!={}]\""},
    {BatchSystem::kGridEngine, "-l h_rt", "-l h_vmem", "qacct -j JOB", "-l h='!{}'"},
    {BatchSystem::kFlux, "--time-limit", "", "", "--requires=-host:{}"},
});

std::string_view advice_of(BatchSystem system, std::string_view SchedulerAdvice::*part) {
  const SchedulerAdvice* advice =
      find_first(kSchedulerAdvice, [&](const auto& each) { return each.system == system; });
  return advice != nullptr ? advice->*part : "";
}

std::string in_brackets(std::string_view option) {
  return option.empty() ? "" : fmt::format(" ({})", option);
}

}  // namespace

const ErrorMeaning& meaning_of(ErrorTopic topic) {
  using enum ErrorTopic;
  constexpr Certainty kPossible = Certainty::kPossible;
  constexpr std::string_view kCheck = "To see what this environment loads: mpiwhy check -- PROGRAM";
  constexpr std::string_view kTinyJob =
      "Try a two-rank hello world on the same nodes. If that fails too, send this to the site's "
      "support.";
  constexpr std::string_view kLateGpuError =
      "a GPU reports errors late, so the call that is named need not be the one at fault";
  // clang-format off
  static constexpr auto kErrorMeanings = std::to_array<ErrorMeaning>({
    {kUnknown, "the program or one of its libraries reported an error",
     {"Mend what that message complains of. If it is unclear, search the program's manual or its source for those words."}},
    {kAssertion, "an assertion failed",
     {"Find out why that condition does not hold: check the values and the input that lead to it."}},
    {kRuntimeCheck, "the Fortran runtime found an error",
     {"Check the statement that failed, and the file or the values that it was given."}},
    {kBounds, "an array index was out of bounds",
     {"Check how that index is computed, and the size that the array was given."}},
    {kMissingFile, "the program could not open a file",
     {"Check that the file exists and can be read on every node, and the folder that the job starts in."}},
    {kFileSystem, "a file could not be read, written or locked",
     {"Check the free space, the quota and the rights where that file is. If they are in order, try another file system, and tell the site's support."}},
    {kDescriptors, "a process has too many files open",
     {"Close what is no longer needed, or raise ulimit -n in the job script."}},
    {kJobScript, "a command of the job script failed",
     {"Correct that command: check its name and its path, and the modules that the script loads before it."},
     "a script goes on after such an error, unless it has set -e", kPossible},
    {kNumerical, "the program reported a numerical failure",
     {"Check the input and the last results before it, and the settings of the solver or the time step."}},

    {kGpuFault, "code on a GPU made a bad memory access, or its kernel failed",
     {"Find the kernel: run with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer; on AMD, with AMD_SERIALIZE_KERNEL=3 or rocgdb.",
      "Check its indexes, and that no host pointer is passed to it. If only one node does this, report that node."}, kLateGpuError},
    {kGpuAssertion, "an assertion failed in a GPU kernel",
     {"Check the indexes, labels and sizes that are given to it. CUDA_LAUNCH_BLOCKING=1 shows which call it is."}, kLateGpuError},
    {kGpuMemory, "a GPU ran out of memory",
     {"Give each GPU a smaller part of the problem, or use more GPUs.",
      "Check that the ranks of a node do not all use the same GPU, and that nothing else runs on it."}},
    {kGpuBuild, "the program's GPU code does not fit this GPU or its driver",
     {"Build for this GPU's architecture, with a toolkit that the node's driver supports. nvidia-smi or rocminfo names both."}},
    {kGpuUnavailable, "a rank did not get the GPU that it asked for",
     {"Check that the job asks for GPUs, that CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES lists them, and that each rank picks its own."}},
    {kGpuHardware, "a GPU reported a failure of its own",
     {"Run the job on another node, and send this message to the site's support."}},
    {kGpuOther, "a call to the GPU failed",
     {"Look up that error for the call that is named. CUDA_LAUNCH_BLOCKING=1, or HIP_LAUNCH_BLOCKING=1, makes it show at the right call."}, kLateGpuError},

    {kMissingLibrary, "a shared library could not be loaded",
     {"Load the modules that the program was built with, in the job script, and check that the library is there on every node.", kCheck}},
    {kMissingVersion, "a shared library is older than the one that the program was built with",
     {"Rebuild on this system. Or, unless that library is libc, put the newer one first in LD_LIBRARY_PATH, as by loading the compiler's module.", kCheck}},
    {kMissingSymbol, "a library that was loaded lacks a symbol: it is not the build that the program expects",
     {"Load the versions that it was built against, or rebuild it against those in use.", kCheck}},
    {kExecutableStack, "a library asks for an executable stack, which dlopen refuses from glibc 2.41 on, as SELinux may too",
     {"Clear that flag with patchelf --clear-execstack, or link the library with -z noexecstack. If it needs such a stack, set GLIBC_TUNABLES=glibc.rtld.execstack=2."}},
    {kOtherPageSize, "a library or an allocator was built for smaller pages than this node has",
     {"Get a build for this page size (getconf PAGESIZE; 64 KiB on many Arm nodes). For jemalloc that is --with-lg-page=16, or JEMALLOC_SYS_WITH_LG_PAGE=16 in Rust; for a linker, -z max-page-size=65536."}},
    {kStaticTls, "a library was opened too late to get room for its static thread-local storage",
     {"Put that library in LD_PRELOAD, or link the program with it; or raise glibc.rtld.optional_static_tls in GLIBC_TUNABLES."}},
    {kMissingModule, "Python could not find a module",
     {"Activate the environment that has it in the job script, and check that every node runs that Python."}},

    {kTooFewSlots, "the launcher was asked for more ranks or cores than the job has",
     {"Start fewer ranks, or ask for more cores. Open MPI also takes --use-hwthread-cpus or --oversubscribe."}},
    {kRemoteStart, "the launcher could not start its part on a node",
     {"Check that the launcher may start processes on the other nodes, through the scheduler or by ssh without a prompt, and that the same MPI and its libraries are found there before the job's variables are set.", kTinyJob}},
    {kNotExecutable, "a program of the job could not be run",
     {"Check its path and its execute permission, and that every node sees that file."}},
    {kRefusedRequest, "the launcher or the scheduler refused the request",
     {"Correct the launch command where that message objects to it, and check it against what the job was given."}},
    {kTaskStart, "a task could not be started on its node",
     {"Check what that message names, such as the container, the working folder or a plug-in, on that node.", kTinyJob}},
    {kLauncher, "the launcher reported an error of its own", {kTinyJob},
     "a launcher may also fail because a rank or a node has gone", kPossible},
    {kMpiStart, "MPI could not start",
     {"Check that the launcher belongs to this MPI (under srun, try --mpi=pmi2 or --mpi=pmix), and that the fabric or provider that is chosen exists on these nodes.", kTinyJob}},
    {kRendezvous, "the ranks could not meet at their rendezvous address",
     {"Check that the address can be reached from every node and that its port is free, as with another MASTER_PORT, and that the first rank has started."}},

    {kBadBuffer, "the kernel refused a buffer that MPI was sending or receiving",
     {"Check the counts and datatypes of that rank's calls against the sizes of its buffers, and that none is freed early or is on a GPU."},
     "the kernel says Bad address where a part of a buffer is not in the process's memory"},
    {kTooManyRequests, "MPI has run out of room for messages that are under way",
     {"Complete each MPI_Isend and MPI_Irecv with MPI_Wait or MPI_Test, or keep fewer open at once. Otherwise raise the limit that the message names."}},
    {kInsideMpi, "the MPI library reported an error of its own",
     {"Check whether another rank failed first. If none did, search that MPI's documentation for the message, or send it to the site's support."},
     "", kPossible},

    {kNetwork, "communication over the network failed",
     {"Check whether a rank on the other node died first. If none did, run the job again, and send this message and the nodes' names to the site's support."},
     "the message does not tell a bad link from a peer that had died"},
    {kNetworkSetup, "ranks could not set up a connection to each other",
     {"Check that the interface or transport that is chosen exists and is up on every node, and that no firewall is between them.", kTinyJob}},
    {kLockedMemory, "the network adapter could not get or lock memory",
     {"Check ulimit -l inside the job: it should be unlimited. If it is, put fewer ranks on a node."}},
    {kLostPeer, "a rank lost its connection to another: that one had died, or the network failed",
     {"Look for the rank that failed first, in the output of the other nodes and in the job's accounting. To catch it next time: mpiwhy run -- LAUNCH..."},
     "the rank that says this is not the one that failed", kPossible},
    {kTimeout, "ranks timed out in a call that needs the others",
     {"Find out what the ranks that did not arrive were doing: they may have failed, taken another branch, or been slow.",
      "To see where each rank is: mpiwhy run --hang-after SECONDS -- LAUNCH..., with fewer seconds than the timeout."}},
    {kNodeFailure, "a node of the job failed", {}},
    {kLostDaemon, "the launcher lost contact with a node", {},
     "the node may have gone down, run out of memory or lost its network"},

    {kTimeLimit, "the job reached its time limit",
     {"A log cannot tell a slow job from a hung one. This can: mpiwhy run --hang-after SECONDS -- LAUNCH..."}},
    {kSchedulerLimit, "the scheduler ended the job at one of its limits",
     {"Use less of what that message names, such as threads or processes, or ask for a queue that allows more."}},
    {kAllocation, "an allocation failed",
     {"Check the size that it asks for, and the job's limits."},
     "the log cannot tell a limit from a size that is wrong"},

    {kOverrun, "an access went past the end of a buffer, or before its start",
     {"Check the index or the count that is used there against the size that was allocated."}},
    {kUseAfterFree, "memory was used after it had been freed",
     {"Keep it until its last use, which includes any MPI request that is still pending on it."}},
    {kDoubleFree, "a block was freed twice", {"Free it in only one of those places."}},
    {kInvalidFree, "a pointer that no allocation returned was freed",
     {"Free only the very pointer that malloc or new returned."}},
    {kMismatchedFree, "a block was released with the wrong function",
     {"Pair malloc with free, new with delete, and new[] with delete[]. A base class needs a virtual destructor."}},
    {kFaultInAllocator, "malloc or free faulted: the heap is damaged, or free was given a bad pointer",
     {"Check the pointer that is freed there, and look for a write past the end of a block or a second free.",
      "The checker has not replaced this allocator, so it misses those. Link the program dynamically, and run it again."}},
    {kStackOverflow, "the stack overflowed",
     {"Look for endless recursion or a large local array. If there is neither, raise ulimit -s or OMP_STACKSIZE."}},
    {kNullAccess, "a null pointer was dereferenced", {"Find out why the pointer that is used there is null."}},
    {kWildAccess, "a stray pointer was used", {"Check the pointer and the index that are used there."}},
    {kLeak, "memory was allocated and never freed",
     {"Free it. If the leak is inside MPI or another library, ASAN_OPTIONS=detect_leaks=0 turns that check off."}},
    {kUninitialized, "a value was used before it had been set",
     {"Set it first. Valgrind's --track-origins=yes shows where it comes from."}},
    {kUndefinedBehavior, "a sanitizer or valgrind found an error in the program", {"Mend what it reports at that line."}},
    {kDivisionByZero, "a number was divided by zero", {"Check the divisor there."}},
    {kPreempted, "the scheduler or a person ended the job", {"Submit it again. The job's accounting says who ended it."}},
  });
  // clang-format on
  const ErrorMeaning* meaning =
      find_first(kErrorMeanings, [&](const ErrorMeaning& each) { return each.topic == topic; });
  return meaning != nullptr ? *meaning : kErrorMeanings.front();
}

std::string how_to_get_time(BatchSystem system) {
  return fmt::format(
      "If it was still making progress, ask for more time{}, or restart from a checkpoint.",
      in_brackets(advice_of(system, &SchedulerAdvice::time)));
}

std::string how_to_get_memory(BatchSystem system, std::string_view message) {
  // PBS has several limits on memory, and names the one that was exceeded.
  for (const std::string_view limit : {"vmem", "pvmem", "pmem"}) {
    if (message.find(fmt::format("job killed: {} ", limit)) != std::string_view::npos)
      return fmt::format("Raise that limit (-l {}=), or use less memory.", limit);
  }
  return fmt::format("Ask for more memory{}, or put fewer ranks on a node.",
                     in_brackets(advice_of(system, &SchedulerAdvice::memory)));
}

std::string how_to_see_memory_use(BatchSystem system) {
  const std::string_view command = advice_of(system, &SchedulerAdvice::memory_use);
  return command.empty() ? "To see whether the kernel killed it for memory: dmesg, on that node"
                         : fmt::format("To see what the job used: {}", command);
}

std::string how_to_avoid_node(BatchSystem system, const std::string& host) {
  if (host.empty()) return "Submit the job again, and ask the site's support which node failed.";
  return fmt::format(
      "Submit the job again without {0}{1}, and ask the site's support what happened to {0}.", host,
      in_brackets(fmt::format(fmt::runtime(advice_of(system, &SchedulerAdvice::exclusion)), host)));
}

}  // namespace mpiwhy
