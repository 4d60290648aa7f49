#include "logs/grammar.h"

#include <array>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy::logs {
namespace {

constexpr std::array<FieldForm, kFieldCount> kFields = {{
    {"rank", R"(\d+)"},
    {"ranks", R"(\d[\d,-]*)"},
    {"size", R"(\d+)"},
    {"host", R"([\w.-]+)"},
    {"pid", R"(\d+)"},
    {"tid", R"(\d+)"},
    {"signal", R"(\d+)"},
    {"cause", R"(-?\d+)"},
    {"address", R"(0x[[:xdigit:]]+|\(nil\))"},
    {"sp", R"([[:xdigit:]]+)"},
    {"fault", R"([[:xdigit:]]+)"},
    {"exit", R"(-?\d+)"},
    {"status", R"(\d+)"},
    {"abort", R"(-?\d+)"},
    {"call", R"(\w+)"},
    {"text", R"(.*)"},
    {"index", R"(\d+)"},
    {"pc", R"(0x[[:xdigit:]]+)"},
    {"module", R"([^\s()\[\]]+)"},
    {"function", R"(\S+)"},
    {"offset", R"([+-](?:0x)?[[:xdigit:]]+)"},
    {"file", R"(\S+?)"},
    {"line", R"(\d+)"},
    {"count", R"(\d+)"},
}};

// clang-format off
constexpr std::array<std::string_view, kAuthorCount> kAuthors = {
    "Open MPI's signal handler", "MVAPICH2's signal handler", "UCX's signal handler",
    "gfortran's runtime", "Intel Fortran's runtime", "PETSc", "Python's faulthandler", "Python",
    "GDB", "Cray's ATP", "the kernel", "the process", "the program", "the MPI library",
    "the MPI library", "mpirun", "mpiexec", "srun", "the launcher", "the shell", "the kernel",
    "mpiexec"};

#define CTIME R"([A-Z][a-z]{2} [A-Z][a-z]{2} \d+ \d\d:\d\d:\d\d (?:[A-Z]{3,4} )?\d{4})"
#define CLOCK R"(\d\d:\d\d:\d\d(?:[.,:]\d+)?)"
#define DATE_AND_CLOCK R"((?:\d{2,4}[-/.]\d\d[-/.]\d{2,4}[T_\s-]?)?)" CLOCK \
                       R"((?:Z|\s?[+-]\d\d:?\d\d|\s(?:UTC|GMT|[AP]M))?)"
#define STREAM R"(<std(?:err|out|diag)>:)"
// glibc's backtrace_symbols, which several handlers use.
#define GLIBC_FRAME R"({module}?(?:\((?P<function>[^\s()+-]*) {offset}?\))? \[{pc}\])"
#define GLIBC_FRAME_KEYWORD R"(\[0x|\+0x[[:xdigit:]]*(?:\)|$)|\(_Z)"
#define SIGNAL_TEXT "(?P<signal>Segmentation fault|Aborted|Bus error|Killed|Terminated|" \
                    "Floating.point exception|Illegal instruction|Trace/breakpoint trap)"

using enum PrefixRow::Kind;
constexpr auto kPrefixes = std::to_array<PrefixRow>({
    // Open MPI 4 and 5. A web page takes <stderr> for markup, and drops it.
    {kTag, R"((?:)" CTIME R"(|\[)" CTIME R"(\])?\[(?:[\w@.-]+,)?{rank}\](?:\[{host}:{pid}\])?)" STREAM, STREAM},
    {kTag, R"((?:)" CTIME R"()?\[[\w@.-]+,{rank}\]:)", R"(\[\d+,\d+\]:)"},
    {kTag, R"(\[\d+,mpirank:{rank},{host}\](?:<std\w+>)?:)", ",mpirank:"},
    {kTag, R"((?:)" CTIME R"(|\[)" CTIME R"(\]))" STREAM, STREAM},
    {kIgnored, CTIME R"(:?(?:\s|$))"},
    {kIgnored, R"(\[(?:)" CTIME "|" DATE_AND_CLOCK R"(| \d+\.\d+)\]:?)"},
    {kIgnored, DATE_AND_CLOCK R"((?:\s[|-]\s|:?\s|$))"},
    {kIgnored, R"([A-Z][a-z]{2}\s+\d+\s)" CLOCK R"((?:\s|$))"},
    {kIgnored, R"(\d{10}\.\d+:?\s)"},
    {kIgnored, R"(MPT:\s)"},
    {kProcess, R"(\[{host}?:(?P<pid>\d{5,})\])", R"(:\d{5,}\])"},
    {kProcess, R"(\[{host}:mpi_rank_{rank}\]\[\w+\])", ":mpi_rank_"},
    {kProcess, R"(\[{rank}\]PETSC ERROR:)", "PETSC ERROR:", true},
    {kRank, R"(\[rank{rank}\]:)"},                                // PyTorch
    {kRank, R"((?P<host>[a-z][\w.-]*\d[\w.-]*)\s{rank}:\s)"},     // PALS
    {kFrameIndex, R"(\[\s{index}\])"},
    {kHydraLabel, R"(\[{rank}\](?:\s|$))"},
    {kLabel, R"({rank}:(?:\s|$))"},
});

using enum LineRow::Step;
using A = Author;
constexpr auto kLines = std::to_array<LineRow>({
    // Open MPI
    {A::kOpenMpi, kBegin, "Process received signal", R"(Process received signal(?: ?\*\*\*)?)"},
    {A::kOpenMpi, kAdd, "Signal: ", R"(^Signal: [^()]*\({signal}\))"},
    {A::kOpenMpi, kAdd, "Signal code:", R"(^Signal code: [^()]*\({cause}\))"},
    {A::kOpenMpi, kAdd, "Failing at address", "Failing at address: {address}"},
    {A::kOpenMpi, kEnd, "End of error message", R"(End of error message(?: ?\*\*\*)?)"},
    {A::kMpirun, kBegin, "noticed that process",
     R"((?:\S+\s)?noticed that process rank {rank} with PID {pid} on node (?P<host>\S+?) exited on signal {signal})"},
    {A::kMpirun, kBegin, "Process name:", R"(Process name: \[(?:\[\d+,\d+\]|[^\s,\]]+),{rank}\])"},
    {A::kMpirun, kContinue, "Exit code:", "^Exit code: {exit}"},
    {A::kMpirun, kBegin, "has exited due to process",
     R"(has exited due to process rank {rank} with PID {pid} on node (?P<host>\S+?) (?P<text>exiting (?:improperly|without calling)))"},
    {A::kMpiAbort, kBegin, "MPI_ABORT was invoked", R"(MPI_ABORT was invoked on rank {rank} in communicator MPI_COMM_WORLD)"},
    {A::kMpiAbort, kBegin, "MPI_ABORT was invoked", R"(MPI_ABORT was invoked on rank \d+ in communicator \S+)"},
    {A::kMpiAbort, kContinue, "Proc: ", R"(^Proc: \[\[\d+,\d+\],{rank}\])"},
    {A::kMpiAbort, kContinue, "with errorcode|Errorcode:", "(?:with errorcode|^Errorcode:) {abort}"},
    {A::kMpiError, kBegin, "An error occurred in", R"(An error occurred in (?P<call>MPI_\w+))"},
    {A::kMpiError, kContinue, "reported by process", R"(reported by process \[\d+,{rank}\])"},
    {A::kMpiError, kContinue, "MPI_ERR_", R"(^\** (?P<text>MPI_ERR_\w+:.*))"},
    {A::kMpiError, kBegin, "function was called", R"((?P<text>The (?P<call>MPI_\w+)\(\) function was called (?:before|after) MPI_\w+ was invoked))"},
    {A::kMpiError, kContinue, "Local abort", "Local abort (?:before MPI_INIT|after MPI_FINALIZE)"},

    // MPICH and its relatives. "node" is the rank in MPI_COMM_WORLD.
    {A::kMpiAbort, kBegin, R"(MPICH ERROR \[)",
     R"(MPICH ERROR \[Rank {rank}\].*\[{host}\] - Abort\({abort}\).*application called MPI_Abort.*)"},
    {A::kMpiError, kBegin, R"(MPICH ERROR \[)",
     R"(MPICH ERROR \[Rank {rank}\].*\[{host}\] - Abort\(-?\d+\)[^:]*: (?P<text>(?:Fatal error in {call})?.*))"},
    {A::kMpiAbort, kBegin, R"(Abort\(-?\d)", R"(Abort\({abort}\) on node {rank}[^:]*: application called MPI_Abort.*)"},
    {A::kMpiError, kBegin, R"(Abort\(-?\d)", R"(Abort\(-?\d+\) on node {rank}[^:]*: (?P<text>(?:Fatal error in {call})?.*))"},
    {A::kMpiAbort, kBegin, "called MPI_Abort", R"(application called MPI_Abort\(MPI_COMM_WORLD, {abort}\) - process {rank})"},
    {A::kMpiAbort, kBegin, "called MPI_Abort", R"(application called MPI_Abort\([^,]*, {abort}\))"},
    {A::kMpiError, kBegin, "Fatal error in", R"((?P<text>Fatal error in (?P<call>(?:P?MPI|internal)_\w+):.*))"},
    {A::kMpiError, kMoreWords, R"(\(\d+\)\.*:)", R"(^(?:MPI|PMPI|internal)\w+\(\d+\)\.*: (?P<text>.+))"},
    {A::kMpiError, kBegin, "Attempting to use an MPI", "(?P<text>Attempting to use an MPI routine.*)"},
    {A::kMpiError, kContinue, "aborting job:", "aborting job:"},
    {A::kMpiError, kBegin, "Assertion failed in file", R"((?P<text>Assertion failed in file .*))"},
    {A::kMpiError, kBegin, "GTL DEBUG:", R"(\(GTL DEBUG: {rank}\) (?P<text>.*CUDA_ERROR.*))"},
    {A::kMpiError, kBegin, R"(\[PE_\d)", R"(\[PE_{rank}\]: ?(?P<text>\w+:.*(?:[Ff]ail|[Ee]rror|ERROR|imeout|imed out).*))"},
    {A::kHydra, kBegin, "BAD TERMINATION", "(?:= )?BAD TERMINATION OF ONE"},
    {A::kHydra, kAdd, "RUNNING AT", "(?:= )?(?:RANK {rank} )?PID {pid} RUNNING AT {host}"},
    {A::kHydra, kAdd, "EXIT CODE:", "^=? EXIT CODE: {status}"},
    {A::kHydra, kAdd, "EXIT STATUS:", "^=? EXIT STATUS: {exit}"},
    {A::kHydra, kAdd, "KILLED BY SIGNAL:", "(?:= )?KILLED BY SIGNAL: {signal}"},
    {A::kHydraSummary, kBegin, "WITH THE EXIT STRING",
     R"((?:YOUR )?APPLICATION TERMINATED WITH THE EXIT STRING:[^()]*\(signal {signal}\))"},
    {A::kMvapich, kBegin, "Caught error:", R"(Caught error: [^()]*\(signal {signal}\))"},
    {A::kPals, kBegin, "terminated with signal",
     R"(\[{host}:mpispawn_\d+\]\[\w+\] MPI process \(rank: {rank}, pid: {pid}\) terminated with signal {signal})"},
    {A::kPals, kBegin, "exited with status",
     R"(\[{host}:mpispawn_\d+\]\[\w+\] MPI process \(rank: {rank}, pid: {pid}\) exited with status {exit})"},
    {A::kPals, kBegin, "terminated with signal", R"(\[{host}:mpispawn_\d+\].*terminated with signal {signal})"},

    // Cray
    {A::kPals, kBegin, "died from signal", "{host}: rank {rank} died from signal {signal}"},
    {A::kPals, kBegin, "exited with code", "{host}: rank {rank} exited with code {exit}"},
    {A::kPals, kBegin, "PE RANK", R"(PE RANK {rank} exit signal (?P<signal>.+))"},
    {A::kAtp, kBegin, "walkback for Rank", "ATP Stack walkback for Rank {rank} starting"},
    {A::kAtp, kContinue, "walkback for Rank", "ATP Stack walkback for Rank {rank} done"},
    {A::kAtp, kContinue, "Process died with signal", "Process died with signal {signal}"},
    {A::kAtp, kFrame, R"(@[\w.+-]+:\d+$|@0x)", R"(^(?P<function>[^@]+)@(?:{pc}|{file}:{line})$)"},

    // UCX
    {A::kUcx, kBegin, "Caught signal",
     R"((?:\[{host}:{pid} (?::\w+)?(?:: {tid})?\] )?Caught signal {signal} \([^:)]*(?:: (?P<cause>.*?)(?: at address {address})?)?\)$)"},
    {A::kUcx, kContinue, "= backtrace", R"(=+ backtrace (?:\(tid: {tid}\) )?=)"},
    {A::kUcx, kFrame, R"(\d 0x[[:xdigit:]]{16})",
     R"(^{index}\s+(?P<offset>0x[[:xdigit:]]+) (?P<function>.+?)\(\) (?P<file>[^\s()]*):{line}$)"},
    {A::kUcx, kFrame, GLIBC_FRAME_KEYWORD, R"(^{index}\s+)" GLIBC_FRAME},

    // Slurm
    {A::kSrun, kBegin, "srun: error:",
     R"(srun: error: (?:{host}|\S+): tasks? {ranks}: (?:Exited with exit code {exit}|(?P<text>Out Of Memory)|(?P<signal>[A-Z].*)))"},

    // gfortran, whose colon after the signal tells it from GDB
    {A::kGfortran, kBegin, "Program received signal", R"(Program received signal (?P<signal>SIG[A-Z]+):)"},
    {A::kGfortran, kBegin, "At line", R"(At line {line} of file (?P<file>\S+))"},
    {A::kGfortran, kAdd, "Fortran runtime error:|Operating system error:|Error allocating",
     R"((?P<text>(?:Fortran runtime error:|Operating system error:|Error allocating \d+ bytes).*))"},
    {A::kGfortran, kBegin, "ERROR STOP", R"(^(?P<text>ERROR STOP.*))"},
    {A::kGfortran, kContinue, "Backtrace for this error|Error termination", R"(Backtrace for this error:|Error termination\. Backtrace:)"},

    // GDB
    {A::kGdb, kBegin, "received signal|terminated with signal",
     R"((?:Program|Thread {index}(?:\.\d+)?(?: "[^"]*")?) (?:received|terminated with) signal (?P<signal>SIG\w+|\d+),)"},
    {A::kGdb, kCurrentThread, "Switching to Thread|Current thread is", R"(\[(?:Switching to|Current thread is).*?\(LWP {tid}\))"},
    {A::kGdb, kThread, "LWP", R"(^Thread {index} \(.*?LWP {tid}.*:$)"},
    {A::kGdb, kFrame, R"(^#\d)", R"(^#{index} (?P<function><signal handler called>))"},
    {A::kPetsc, kFrame, R"(^#\d)", R"(^#{index}\s+(?P<function>.*\S)\(\) (?:at {file}:{line}|line {line} in (?P<file>\S+))$)"},
    {A::kGdb, kFrame, R"(^#\d)",
     R"(^#{index}\s+(?:{pc} in )?(?P<function>.+?)\s\((?:\)(?:$|\s)|\.\.\.\)|(?:sig\w*=(?:\w+@entry=)?{signal}|\w+(?:@entry)?=)|$))"
     R"(.*?(?:\bat {file}:{line}|\bfrom (?P<module>\S+))?$)"},
    {A::kGfortran, kFrame, R"(^#\d)", R"(^#{index}\s+{pc}(?: in (?P<function>[^\s(]+)(?:\s+at {file}:{line})?)?$)"},
    {A::kGdb, kPlace, R"(\bat\s\S+:\d+$|\bfrom\s\S*/)", R"((?:^|\) )(?:at\s+{file}:{line}|from\s+(?P<module>\S*/\S+))$)"},

    // Intel Fortran
    {A::kIfort, kBegin, "forrtl:", R"((?P<text>forrtl: (?:severe|error) \(\d+\): (?:.*?(?P<signal>SIG[A-Z]+|Abort|floating))?.*))"},
    {A::kIfort, kContinue, "Routine Line Source", "Image PC Routine Line Source"},
    {A::kIfort, kFrame, R"(\s0000[0-9A-F]{12})",
     R"(^(?P<module>\S+)\s+(?P<pc>[0-9A-F]{16}) {function}\s+(?:{line}|Unknown) (?P<file>\S+)$)"},

    // PETSc
    {A::kPetsc, kBegin, "Caught signal number", "Caught signal number {signal}"},
    {A::kPetsc, kBeginText, "- Error Message -", "-+ Error Message -+"},
    {A::kPetsc, kFrame, R"(\sline\s\d+\s/)", R"(^(?P<function>\w+)\sline\s{line}\s(?P<file>/\S+)$)"},

    // Python
    {A::kFaulthandler, kBegin, "Fatal Python error:", "Fatal Python error: (?:" SIGNAL_TEXT "|{text})"},
    {A::kFaulthandler, kThread, "most recent call first",
     R"((?:(?P<text>Current thread 0x\w+|Stack)|Thread 0x\w+)(?: \[[^\]]*\])? \(most recent call first\))"},
    {A::kFaulthandler, kFrame, R"(File ")", R"x(File "(?P<file>[^"]+)", line (?:{line}|\?+) in {function})x"},
    {A::kFaulthandler, kEnd, "Extension modules:", "Extension modules:"},
    {A::kPython, kBegin, "most recent call last", R"(Traceback \(most recent call last\))"},
    {A::kPython, kFrame, R"(File ")", R"x(File "(?P<file>[^"]+)", line {line}(?:, in (?P<function><[^>]+>|\w+)|$))x"},
    {A::kPython, kChain, "the above exception|The above exception",
     "During handling of the above exception|The above exception was the direct cause"},

    // The last words of glibc, libstdc++, tcmalloc and jemalloc
    {A::kRuntime, kBegin, "Error in [`']|glibc detected",
     R"((?:Error in [`'][^']*'|glibc detected \** \S+): (?P<text>.*?): 0x[[:xdigit:]]+)"},
    {A::kRuntime, kBegin, R"(\(\): |double free or|corrupted (?:size|double))",
     R"((?P<text>(?:\b(?:free|malloc|realloc|calloc|munmap_chunk|mremap_chunk|malloc_consolidate|tcache_thread_shutdown|int_mallinfo))"
     R"(\(\): (?:invalid|double|corrupted|unaligned|unsorted|smallbin|largebin|mismatching|memory corruption|too many|chunk)[a-z_>.\s\d-]*?)"
     R"(|double free or corruption|corrupted size vs\. prev_size[a-z\s]*?|corrupted double-linked list)(?: \([!a-z_\s]+\))?)$)"},
    {A::kRuntime, kBegin, "stack smashing detected|buffer overflow detected", "(?P<text>(?:stack smashing|buffer overflow) detected)"},
    {A::kRuntime, kBegin, "Fatal glibc error", "(?P<text>Fatal glibc error:.*)"},
    {A::kRuntime, kBegin, "Assertion [`']", R"((?P<text>(?:\S+: )?\S+:\d+: .*Assertion [`'].*' failed\.?))"},
    {A::kRuntime, kBegin, "terminate called|terminating (?:with|due to)",
     R"((?P<text>terminate called (?:after throwing an instance of '[^']*'|without an active exception)|terminating (?:with|due to) uncaught exception.*))"},
    {A::kRuntime, kMoreWords, R"(what\(\):)", R"(what\(\): (?P<text>.+))"},
    {A::kRuntime, kBegin, "Attempt to (?:free|get the size|realloc)",
     R"((?P<text>Attempt to (?:free|realloc|get the size of an) invalid pointer:? (?:0x[[:xdigit:]]+)?))"},
    {A::kRuntime, kBegin, "Invalid deallocation detected|size mismatch detected|Failed assertion:",
     R"((?P<text>Invalid deallocation detected.*|(?:<jemalloc>: )?size mismatch detected \(true size.*|<jemalloc>: \S+ Failed assertion:.*))"},
    {A::kRuntime, kBareFrame, GLIBC_FRAME_KEYWORD, "^" GLIBC_FRAME},
    {A::kRuntime, kBareFrame, R"(\d\s+\S+\s+0x[[:xdigit:]]{16})",  // macOS
     R"(^\d+\s+(?P<module>\S+)\s+(?P<pc>0x[[:xdigit:]]{16}) {function} \+ \d+$)"},
    {A::kRuntime, kContinue, "= Backtrace:", "=+ Backtrace: =+"},

    // GROMACS
    {A::kProgram, kBegin, "Source (?:code )?file:", R"(Source (?:code )?file: {file},? \(?line:? {line})"},
    {A::kProgram, kAdd, "MPI rank:", R"(MPI rank: {rank} \(out of {size}\))"},
    {A::kProgram, kAddText, "Fatal error:|Assertion failed:|Inconsistency in user input:|Error in user input:",
     "^(?:Fatal error|Assertion failed|Inconsistency in user input|Error in user input):$"},
    {A::kProgram, kEnd, "For more information and tips", "For more information and tips"},

    // The loader, the kernel and the shell
    {A::kProgram, kBegin, "symbol lookup error:|error while loading shared",
     R"((?P<text>(?:\S+: )?(?:symbol lookup error|error while loading shared libraries):.*))"},
    {A::kKernel, kBegin, "segfault at",
     R"(\[{tid}\]: (?P<signal>segfault) at (?P<address>[[:xdigit:]]+) ip (?P<pc>[[:xdigit:]]+) sp {sp} error {fault})"
     R"((?: in {module}\[)?)"},
    {A::kKernel, kBegin, "traps:",
     R"(traps: .*\[{tid}\] (?:trap )?(?P<signal>general protection|divide error|invalid opcode).*? ip:(?P<pc>[[:xdigit:]]+)(?:.* in {module}\[)?)"},
    {A::kOomKiller, kBegin, "Killed process", R"((?P<text>[Oo]ut of memory): Killed process {pid})"},
    {A::kShell, kBegin, R"(line \d+: \d+ [A-Z])", R"(line \d+: {pid} )" SIGNAL_TEXT},
    {A::kShell, kBegin, "core dumped", "^" SIGNAL_TEXT R"( \(core dumped\))"},

    // What the program and the test driver say
    {A::kProgram, kRankOfJob, R"(\d,? (?:out )?of \d|(?:ank|rocess) \d+/\d|\d,? size)",
     R"((?i)\b(?:rank|process|proc|task|processor|pe)[\s:=#]*{rank}(?:,? (?:out )?of |/|,? size[\s:=]*){size}\b)"},
    {A::kProgram, kCtest, R"(Test command:|Test timeout computed|Test #\d)", R"(Test command:|Test timeout computed|Test #\d+:)"},
});

using Clue = LogClue::Kind;
constexpr auto kClues = std::to_array<ClueRow>({
    {Clue::kOomKill, "oom[_-]kill event|Out Of Memory$|[Oo]ut of memory: Kill|cgroup out-of-memory handler|"
                     "[Ee]xceeded (?:job|step) memory limit|TERM_MEMLIMIT|OOMKilled"},
    {Clue::kCancelled, "CANCELLED AT|job killed: walltime"},
    {Clue::kCudaStub, "CUDA_ERROR_STUB_LIBRARY|cudaErrorStubLibrary|driver is a stub library"},
    // A GPU's memory is not the node's.
    {Clue::kCudaInUse, "CUDA out of memory|CUDA_ERROR|CUDA error|cudaError"},
    {Clue::kReallocFailed, "Failed to realloc|realloc(?:\\(\\))? (?:of|failed)",
     R"(realloc\D{0,20}{count} bytes)"},
    {Clue::kAllocationFailed, "Cannot allocate memory|bad_alloc|MemoryError|insufficient virtual memory|"
                              "Not enough memory|Allocation would exceed memory limit|can't allocate memory|"
                              "Out of memory\\. |(?:malloc|calloc)(?:\\(\\))? failed"},
    {Clue::kPmixStoreFull, "PMIX ERROR:", R"(PMIX ERROR: (?:OUT-OF-RESOURCE|PMIX_ERR_OUT_OF_RESOURCE|PMIX_ERR_NOMEM) in file \S*(?:dstore|shmem)\w*\.c(?: at line \d+)?)"},
    {Clue::kPmixStoreFailed, "PMIX ERROR:", R"(PMIX ERROR: ERROR in file \S*(?:dstore_segment|gds_dstore|pmix_mmap)\.c(?: at line \d+)?)"},
    {Clue::kScratchFull, R"(It appears as if there is not enough space for|CANNOT CREATE FIFO)",
     R"(not enough space for|errno \d\d)"},
    {Clue::kScratchFull, "No space left on device|[Nn]ot enough (?:space|memory) to write",
     "/tmp|/dev/shm|shm_open|shmget|TMPDIR|ompi[.-]|[Ss]hared.memory|session"},
    {Clue::kDiskFull, "No space left on device|Disk quota exceeded"},
    {Clue::kWrongLauncher, R"(direct launched using "srun"|PMI server not found|No PMIx server was reachable)"},
    {Clue::kMissingMpiSymbol, "undefined symbol: (?:ompi_|MPIR_)"},
    {Clue::kTwoOpenMps, "OMP: Error #", "already initialized"},
    {Clue::kKernelCopyFailed, "Read -\\d, expected|process_vm_(?:read|write)v", "errno = \\d\\d$|Bad address"},
    {Clue::kCudaInUse, "libcuda|CUDA|NVIDIA|cudaMalloc"},
});
// clang-format on

struct SignalWords {
  int signal;
  std::string_view name;
  std::string_view description;
};
constexpr auto kSignals = std::to_array<SignalWords>({
    {SIGSEGV, "SIGSEGV", "Segmentation"},
    {SIGSEGV, "segfault", "general protection"},
    {SIGABRT, "SIGABRT", "Abort"},
    {SIGBUS, "SIGBUS", "Bus"},
    {SIGFPE, "SIGFPE", "Floating"},
    {SIGFPE, "floating", "divide error"},
    {SIGILL, "SIGILL", "Illegal"},
    {SIGILL, "SIGILL", "invalid opcode"},
    {SIGKILL, "SIGKILL", "Killed"},
    {SIGTERM, "SIGTERM", "Terminated"},
    {SIGINT, "SIGINT", "Interrupt"},
    {SIGHUP, "SIGHUP", "Hangup"},
    {SIGQUIT, "SIGQUIT", "Quit"},
    {SIGTRAP, "SIGTRAP", "Trace"},
    {SIGPIPE, "SIGPIPE", "Broken pipe"},
    {SIGALRM, "SIGALRM", "Alarm"},
    {SIGXCPU, "SIGXCPU", "CPU time"},
    {SIGXFSZ, "SIGXFSZ", "File size"},
    {SIGSYS, "SIGSYS", "Bad system call"},
    {SIGUSR1, "SIGUSR1", "User defined signal 1"},
    {SIGUSR2, "SIGUSR2", "User defined signal 2"},
});

}  // namespace

std::span<const FieldForm> field_forms() { return kFields; }
std::span<const PrefixRow> prefix_rows() { return kPrefixes; }
std::span<const LineRow> line_rows() { return kLines; }
std::span<const ClueRow> clue_rows() { return kClues; }

std::string_view name_of(Author author) { return kAuthors.at(static_cast<std::size_t>(author)); }

int signal_in(std::string_view text) {
  if (const auto number = parse_int(text)) return *number > 0 && *number < NSIG ? *number : 0;
  const SignalWords* known = find_first(kSignals, [&](const SignalWords& each) {
    return text == each.name || text.starts_with(each.description);
  });
  return known != nullptr ? known->signal : 0;
}

bool is_sent_signal(int signal) {
  constexpr std::array kFaults = {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  return signal != 0 && !contains(kFaults, signal);
}

}  // namespace mpiwhy::logs
