#include "logs/grammar.h"

#include <array>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "known/signals.h"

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
    {"syndrome", R"(0x[[:xdigit:]]+)"},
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
using enum Author::Role;
using Frames = Author::Frames;

// The process itself, and its libraries
constexpr Author kApplication{.name = "the program", .heading_is_harmless = true, .message_lines = 4};
constexpr Author kRuntime{.name = "the process", .role = kAborter};  // libc, libstdc++ or an allocator
constexpr Author kPython{.name = "Python", .heading_is_harmless = true, .may_be_caught = true, .prints_python = true,
                         .prints_outermost_first = true, .ends_with_exception = true};
constexpr Author kMpiError{.name = "the MPI library", .prefix = Author::Prefix::kRank, .ending = Ending::kMpiError};

// Signal handlers
constexpr Author kOpenMpi{.name = "Open MPI's signal handler", .role = kSignalHandler, .prints_pid_on_each_line = true,
                          .first_index_after_handler = 1, .max_frames = {30, "Open MPI prints only 30 frames"}};
constexpr Author kMvapich{.name = "MVAPICH2's signal handler", .role = kSignalHandler};
constexpr Author kUcx{.name = "UCX's signal handler", .role = kSignalHandler, .guesses_names = true};
constexpr Author kGfortran{.name = "gfortran's runtime", .role = kSignalHandler, .checks_at_run_time = true,
                           .frames = Frames::kNoModules, .first_index_after_handler = 3};
constexpr Author kIfort{.name = "Intel Fortran's runtime", .role = kSignalHandler,
                        .after_signal = Author::AfterSignal::kExits, .checks_at_run_time = true, .frames = Frames::kOwnTable,
                        .max_name_length = {17, "Intel Fortran cuts the names of routines and files to 17 characters."}};
constexpr Author kPetsc{.name = "PETSc", .role = kSignalHandler, .after_signal = Author::AfterSignal::kCallsMpiAbort,
                        .looks_like_output = true, .may_be_caught = true, .message_lines = 4, .first_index_after_handler = 1,
                        .stack_note = "The stack is PETSc's own: it has only PETSc's functions, and its lines are not exact."};
constexpr Author kAmrex{.name = "AMReX's signal handler", .role = kSignalHandler,
                        .after_signal = Author::AfterSignal::kCallsMpiAbort};
constexpr Author kOwnHandler{.name = "the program's signal handler", .role = kSignalHandler,
                             .after_signal = Author::AfterSignal::kExitsOrAborts};
constexpr Author kFaulthandler{.name = "Python's faulthandler", .role = kSignalHandler, .prints_python = true};

// Observers outside the process
constexpr Author kGdb{.name = "GDB", .frames = Frames::kFromOutside};
constexpr Author kAtp{.name = "Cray's ATP", .looks_like_output = true, .prints_outermost_first = true};
constexpr Author kLinux{.name = "the kernel", .role = kKernel, .frames = Frames::kFromOutside};
constexpr Author kLinuxOnArm{.name = "the kernel", .role = kKernel, .guesses_signal = true, .frames = Frames::kFromOutside};

// Launchers, and others that tell only how a process ended
constexpr Author kMpiAbort{.name = "the MPI library", .role = kLauncher, .prefix = Author::Prefix::kRank,
                           .ending = Ending::kMpiAbort};
constexpr Author kMpirun{.name = "mpirun", .role = kLauncher};
constexpr Author kHydra{.name = "mpiexec", .role = kLauncher, .lists_victims = true};
constexpr Author kHydraSummary{.name = "mpiexec", .role = kLauncher, .repeats_other_reports = true,
                               .sole_note = "mpiexec's closing line ORs the statuses of all ranks, so it can name a signal that none got."};
constexpr Author kFoam{.name = "OpenFOAM's signal handler", .role = kLauncher, .repeats_other_reports = true};
constexpr Author kSrun{.name = "srun", .role = kLauncher, .heading_is_harmless = true};
constexpr Author kOtherLauncher{.name = "the launcher", .role = kLauncher};  // PALS, ALPS or mpispawn
constexpr Author kMpt{.name = "HPE MPT", .role = kLauncher, .prefix = Author::Prefix::kRank};
constexpr Author kTorchrun{.name = "torchrun", .role = kLauncher, .heading_is_harmless = true,
                           .heading_names_first_failure = true};
constexpr Author kFlux{.name = "Flux", .role = kLauncher};
constexpr Author kShell{.name = "the shell", .role = kLauncher, .prefix = Author::Prefix::kRankAndPid};
constexpr Author kOomKiller{.name = "the kernel", .role = kLauncher, .ending = Ending::kOomKill};

#define CTIME R"([A-Z][a-z]{2} [A-Z][a-z]{2} \d+ \d\d:\d\d:\d\d (?:[A-Z]{3,4} )?\d{4})"
#define CLOCK R"(\d\d:\d\d:\d\d(?:[.,:]\d+)?)"
#define DATE_AND_CLOCK R"((?:\d{2,4}[-/.]\d\d[-/.]\d{2,4}[T_\s-]?)?)" CLOCK \
                       R"((?:Z|\s?[+-]\d\d:?\d\d|\s(?:UTC|GMT|[AP]M))?)"
#define STREAM R"(<std(?:err|out|diag)>:)"
// glibc's backtrace_symbols, which several handlers use. The scanner puts [?] for a cut-off address.
#define GLIBC_FRAME R"({module}?(?:\((?P<function>[^\s()+-]*) {offset}?\))? \[(?:{pc}|\?)\])"
#define GLIBC_FRAME_KEYWORD R"(\[0x|\+0x[[:xdigit:]]*(?:\)|$)|\(_Z|\)\[\?)"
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
    {kIgnored, R"(\[\d+\]\ssignal\s)"},                           // Julia's pid, which is no rank
    {kIgnored, R"(-\d:)"},                                        // MPT's launcher is rank -1
    {kIgnored, R"(\d+\.\d+s:\s)"},                                // Flux
    {kIgnored, R"(\[default\d+\]:)"},                             // torchrun --tee
    {kIgnored, R"((?:\d+\.\d+\.\d+\.\d+|worker-?\d+):\s)"},       // pdsh, under DeepSpeed
    {kIgnored, R"(\(\w+ pid=\d+(?:, ip=[\d.]+)?\)\s)"},           // Ray
    {kRank, R"(Rank {rank} \[)" CTIME R"(\] \[{host}\]\s)"},      // Cray's older MPICH
    {kProcess, R"(\[{host}?:(?P<pid>\d{5,})\])", R"(:\d{5,}\])", &kOpenMpi},
    {kProcess, R"(\[{host}:mpi_rank_{rank}\]\[\w+\])", ":mpi_rank_", &kMvapich},
    {kProcess, R"(\[{rank}\]PETSC ERROR:)", "PETSC ERROR:", &kPetsc},
    {kRank, R"(\[rank{rank}\]:)"},                                // PyTorch
    {kRank, R"((?P<host>[a-z][\w.-]*\d[\w.-]*)\s{rank}:\s)"},     // PALS
    {kFrameIndex, R"(\[\s{index}\])"},
    {kHydraLabel, R"(\[{rank}\](?:\s|$))"},
    {kLabel, R"({rank}:(?:\s|$))"},
    {kTightLabel, R"({rank}:[A-Za-z_*(\[#=/-])"},
});

using enum LineRow::Step;
constexpr auto kLines = std::to_array<LineRow>({
    // Open MPI
    {kOpenMpi, kBegin, "Process received signal", R"(Process received signal(?: ?\*\*\*)?)"},
    {kOpenMpi, kAdd, "Signal: ", R"(^Signal: [^()]*\({signal}\))"},
    {kOpenMpi, kAdd, "Signal code:", R"(^Signal code: [^()]*\({cause}\))"},
    {kOpenMpi, kAdd, "Failing at address", "Failing at address: {address}"},
    {kOpenMpi, kEnd, "End of error message", R"(End of error message(?: ?\*\*\*)?)"},
    {kMpirun, kBegin, "noticed that process",
     R"((?:\S+\s)?noticed that process rank {rank} with PID {pid} on node (?P<host>\S+?) exited on signal {signal})"},
    {kMpirun, kBegin, "Process name:", R"(Process name: \[(?:\[\d+,\d+\]|[^\s,\]]+),{rank}\])"},
    {kMpirun, kContinue, "Exit code:", "^Exit code: {exit}"},
    {kMpirun, kBegin, "has exited due to process",
     R"(has exited due to process rank {rank} with PID {pid} on node (?P<host>\S+?) exiting (?:improperly|without calling))",
     Ending::kNoFinalize},
    {kMpiAbort, kBegin, "MPI_ABORT was invoked", R"(MPI_ABORT was invoked on rank {rank} in communicator (?:MPI_COMM_WORLD|MPI COMM\w* \d+ DUP FROM 0\b))"},
    {kMpiAbort, kBegin, "MPI_ABORT was invoked", R"(MPI_ABORT was invoked on rank \d+ in communicator \S+)"},
    {kMpiAbort, kContinue, "Proc: ", R"(^Proc: \[\[\d+,\d+\],{rank}\])"},
    {kMpiAbort, kContinue, "with errorcode|Errorcode:", "(?:with errorcode|^Errorcode:) {abort}"},
    {kMpiError, kBegin, "An error occurred in", R"((?:\*+ )?An error occurred in (?P<call>MPI_\w+))"},
    {kMpiError, kContinue, "on communicator|on a NULL|on win", R"(^\*+ on (?:communicator|a NULL|win).*)"},
    {kMpiError, kContinue, "reported by process", R"(reported by process \[\d+,{rank}\])"},
    {kMpiError, kContinue, "MPI_ERR_", R"(^\** (?P<text>MPI_ERR_\w+:.*))"},
    {kMpiError, kBegin, "function was called", R"((?P<text>The (?P<call>MPI_\w+)\(\) function was called (?:before|after) MPI_\w+ was invoked))"},
    {kMpiError, kEndWithPid, "Local abort", "Local abort (?:before MPI_INIT|after MPI_FINALIZE)"},

    // MPICH and its relatives. "node" is the rank in MPI_COMM_WORLD.
    {kMpiAbort, kBegin, R"(MPICH ERROR \[)",
     R"(MPICH ERROR \[Rank {rank}\].*\[{host}\] - Abort\({abort}\).*application called MPI_Abort.*)"},
    {kMpiError, kBegin, R"(MPICH ERROR \[)",
     R"(MPICH ERROR \[Rank {rank}\].*\[{host}\] - Abort\(-?\d+\)[^:]*: (?P<text>(?:Fatal error in {call})?.*))"},
    {kMpiAbort, kBegin, R"(Abort\(-?\d)", R"(Abort\({abort}\) on node {rank}[^:]*: application called MPI_Abort.*)"},
    {kMpiError, kBegin, R"(Abort\(-?\d)", R"(Abort\(-?\d+\) on node {rank}[^:]*: (?P<text>(?:Fatal error in {call})?.*))"},
    {kMpiAbort, kBegin, "called MPI_Abort", R"(application called MPI_Abort\(MPI_COMM_WORLD, {abort}\) - process {rank})"},
    {kMpiAbort, kBegin, "called MPI_Abort", R"(application called MPI_Abort\([^,]*, {abort}\))"},
    {kMpiAbort, kBegin, "aborting MPI_COMM_WORLD", R"(aborting MPI_COMM_WORLD \(comm=\w+\), error {abort}, comm rank {rank})"},
    {kMpiError, kBegin, "Fatal error in", R"((?:Abort\(-?\d+\): )?(?P<text>Fatal error in (?P<call>(?:P?MPI|internal)_\w+):.*))"},
    {kMpiError, kBegin, ", error stack:$", R"((?P<text>\b[A-Z][\w\s]+, error stack:)$)"},
    {kMpiError, kMoreText, R"(\(\d*\)\.*:)",
     R"(^(?:\w+_\w+\(\d+\)\.*|(?:\w+|\(unknown\))\(\d*\)\.+|\(unknown\)\(\)): (?P<text>(?P<call>MPI_\w+).*|.*))"},
    {kMpiError, kBegin, "Attempting to use an MPI", "(?P<text>Attempting to use an MPI routine.*)"},
    {kMpiError, kContinue, "aborting job:", "aborting job:"},
    {kMpiError, kBegin, "Assertion failed in file", R"((?P<text>Assertion failed in file .*))"},
    {kMpiError, kBegin, "GTL DEBUG:", R"(\(GTL DEBUG: {rank}\) (?P<text>.*CUDA_ERROR.*))"},
    {kMpiError, kBegin, "GTL_DEBUG:", R"(GTL_DEBUG: \[{rank}\] (?P<text>hsa_amd_ipc.*HSA_STATUS_ERROR.*))"},
    {kMpiError, kBegin, R"(\[PE_\d)", R"(\[PE_{rank}\]: ?(?P<text>\w+:.*(?:[Ff]ail|[Ee]rror|ERROR|imeout|imed out).*))"},
    {kHydra, kBegin, "BAD TERMINATION", "(?:= )?BAD TERMINATION OF ONE"},
    {kHydra, kAdd, "RUNNING AT", "(?:= )?(?:RANK {rank} )?PID {pid} RUNNING AT {host}"},
    {kHydra, kAdd, "EXIT CODE:", "^=? EXIT CODE: {status}"},
    {kHydra, kAdd, "EXIT STATUS:", "^=? EXIT STATUS: {exit}"},
    {kHydra, kAdd, "KILLED BY SIGNAL:", "(?:= )?KILLED BY SIGNAL: {signal}"},
    {kHydraSummary, kBegin, "WITH THE EXIT STRING",
     R"((?:YOUR )?APPLICATION TERMINATED WITH THE EXIT STRING:[^()]*\(signal {signal}\))"},
    {kMvapich, kBegin, "Caught error:", R"(Caught error: [^()]*\(signal {signal}\))"},
    {kOtherLauncher, kBegin, "terminated with signal",
     R"(\[{host}:mpispawn_\d+\]\[\w+\] MPI process \(rank: {rank}, pid: {pid}\) terminated with signal {signal})"},
    {kOtherLauncher, kBegin, "exited with status",
     R"(\[{host}:mpispawn_\d+\]\[\w+\] MPI process \(rank: {rank}, pid: {pid}\) exited with status {exit})"},
    {kOtherLauncher, kBegin, "terminated with signal", R"(\[{host}:mpispawn_\d+\].*terminated with signal {signal})"},
    {kOtherLauncher, kBegin, "exit status of rank",
     R"(exit status of rank {rank}: (?:killed by signal {signal}|return code {exit}))"},
    {kOtherLauncher, kBegin, "MPI Application rank",
     R"(MPI Application rank {rank} (?:exited before MPI_Finalize\(\) with status {exit}|killed before MPI_Finalize\(\) with signal {signal}))"},
    {kOtherLauncher, kBegin, "first noticed rank", R"((?:ERROR: One or more process )?\(first noticed rank {rank}\) terminated with signal {signal})"},
    {kMpirun, kBegin, "noticed that job rank", R"(noticed that job rank {rank} with PID {pid} on node (?P<host>\S+?) exited on signal {signal})"},
    {kOtherLauncher, kBegin, "processes was aborted", R"(^.*One of MPI processes was aborted\.\(rank={rank}\))", Ending::kMpiAbort},

    // HPE MPT
    {kMpt, kBegin, "MPT ERROR:", R"(MPT ERROR: Rank \d+\(g:{rank}\) is aborting with error code {abort})", Ending::kMpiAbort},
    {kMpt, kBegin, "MPT ERROR:", R"(MPT ERROR: Rank \d+\(g:{rank}\) received signal \w+\({signal}\))"},
    {kMpt, kContinue, "Process ID:", R"(Process ID: {pid}, Host: {host},.*)"},
    {kMpt, kBegin, "has terminated without calling",
     R"((?:MPT ERROR: |MPI: )?MPI_COMM_WORLD rank {rank} has terminated without calling MPI_Finalize)", Ending::kNoFinalize},
    {kMpt, kContinue, "^Received signal", "^Received signal {signal}$"},

    // Flux
    {kFlux, kBegin, "exited and exit-", R"(^(?:flux-shell|job\.exception).*rank {rank} on host {host} exited and exit-.*)", Ending::kExit},
    {kFlux, kBegin, "failed and exit-on", R"(^(?:flux-shell|job\.exception).*rank {rank} on host {host} failed and exit-.*)", Ending::kExit},
    {kFlux, kBegin, R"(flux-job: task\(s\))", R"(flux-job: task\(s\) (?:exited with exit code {exit}|(?P<signal>[A-Z].*)))"},

    // torchrun and its kin. A negative exit code is a signal.
    {kTorchrun, kBegin, R"(failed \(exitcode:)", R"(^.*failed \(exitcode: (?:-{signal}|{exit})\) local_rank: \d+ \(pid: {pid}\))"},
    {kTorchrun, kBegin, "first observed failure", R"(^Root Cause \(first observed failure\))"},
    {kTorchrun, kAdd, R"(^host :)", R"(^host\s+: {host}$)"},
    {kTorchrun, kContinue, R"(\(local_rank:)", R"(^rank : {rank} \(local_rank: \d+\))"},
    {kTorchrun, kContinue, R"(^exitcode :)", R"(^exitcode : (?:-{signal}|{exit}) \(pid: {pid}\))"},
    {kTorchrun, kContinue, "received by PID", R"(^traceback : Signal \d+ \(\w+\) received by PID \d+)"},
    {kOtherLauncher, kBegin, "ProcessExitedException:",
     R"(^\S*ProcessExitedException: process \d+ terminated with (?:signal (?P<signal>SIG\w+)|exit code {exit}))"},
    {kOtherLauncher, kBegin, "CalledProcessError:", R"(^\S*CalledProcessError: .*python.* died with <Signals\.(?P<signal>SIG\w+))"},
    {kOtherLauncher, kBegin, "SignalException:", R"(^\S*SignalException: Process {pid} got signal: {signal})"},
    {kOtherLauncher, kBegin, "exits with return code", R"(^.*exits with return code = (?:-{signal}|{exit}))"},

    // AMReX
    {kAmrex, kBegin, "^Segfault$|^Erroneous arithmetic operation$", "^(?P<signal>Segfault|Erroneous arithmetic operation)$"},

    // Cray
    {kOtherLauncher, kBegin, "died from signal", "{host}: rank {rank} died from signal {signal}"},
    {kOtherLauncher, kBegin, "exited with code", "{host}: rank {rank} exited with code {exit}"},
    {kOtherLauncher, kBegin, "PE RANK", R"(PE RANK {rank} exit signal (?P<signal>.+))"},
    {kOtherLauncher, kBegin, "exit signals:", R"(^Application \d+ exit signals: (?P<signal>[A-Z][\w\s]+))"},
    {kAtp, kBegin, "walkback for Rank", "ATP Stack walkback for Rank {rank} starting"},
    {kAtp, kContinue, "walkback for Rank", "ATP Stack walkback for Rank {rank} done"},
    {kAtp, kContinue, "Process died with signal", "Process died with signal {signal}"},
    {kAtp, kFrame, R"(@[\w.+-]+:\d+$|@0x)", R"(^(?P<function>[^@]+)@(?:{pc}|{file}:{line})$)"},

    // UCX
    {kUcx, kBegin, "Caught signal",
     R"((?:\[{host}:{pid} (?::\w+)?(?:: {tid})?\] )?Caught signal {signal} \([^:)]*(?:: (?P<cause>.*?)(?: at address {address})?)?\)$)"},
    {kUcx, kContinue, "= backtrace", R"(=+ backtrace (?:\(tid: {tid}\) )?=)"},
    {kUcx, kFrame, R"(\d 0x[[:xdigit:]]{16})",
     R"(^{index}\s+(?P<offset>0x[[:xdigit:]]+) (?P<function>.+?)\(\) (?P<file>[^\s()]*):{line}$)"},
    {kUcx, kFrame, GLIBC_FRAME_KEYWORD, R"(^{index}\s+)" GLIBC_FRAME},

    // Slurm
    {kSrun, kBegin, "run: error:", R"((?:s|yh)run: error: (?:{host}|\S+): tasks? {ranks}: Out Of Memory)", Ending::kOomKill},
    {kSrun, kBegin, "run: error:",
     R"((?:s|yh)run: error: (?:{host}|\S+): tasks? {ranks}: (?:Exited with exit code {exit}|(?P<signal>[A-Z].*)))"},
    {kOtherLauncher, kBegin, ": exited", R"(^srun: (?:\S+\s)?tasks? {ranks}: exited(?: abnormally)?$)", Ending::kExit},

    // gfortran, whose colon after the signal tells it from GDB
    {kGfortran, kBegin, "Program received signal", R"(Program received signal (?P<signal>SIG[A-Z]+):)"},
    {kGfortran, kBegin, "At line", R"(At line {line} of file (?P<file>\S+))"},
    {kGfortran, kMoreText, R"(\(unit =)", R"(^\((?P<text>unit = .*)\)$)"},
    {kGfortran, kAdd, "Fortran runtime error:|Operating system error:|Error allocating",
     R"((?P<text>(?:Fortran runtime error:|Operating system error:|Error allocating \d+ bytes).*))"},
    {kGfortran, kBegin, "ERROR STOP", R"(^(?P<text>ERROR STOP.*))"},
    {kGfortran, kContinue, "Backtrace for this error|Error termination", R"(Backtrace for this error:|Error termination\. Backtrace:)"},

    {kFoam, kBegin, "::sigHandler", R"(^#\d+ Foam::(?P<signal>sigFpe|sigSegv)::sigHandler.*)"},

    // GDB
    {kGdb, kBegin, "received signal|terminated with signal",
     R"((?:Program|Thread {index}(?:\.\d+)?(?: "[^"]*")?) (?:received|terminated with) signal (?P<signal>SIG\w+|\d+),)"},
    {kGdb, kCurrentThread, "Switching to Thread|Current thread is", R"(\[(?:Switching to|Current thread is).*?\(LWP {tid}\))"},
    {kGdb, kThread, "LWP", R"(^Thread {index} \(.*?LWP {tid}.*:$)"},
    {kGdb, kFrame, R"(^#\d)", R"(^#{index} (?P<function><signal handler called>))"},
    {kPetsc, kFrame, R"(^#\d)", R"(^#{index}\s+(?P<function>.*\S)\(\) (?:at {file}:{line}|line {line} in (?P<file>\S+))$)"},
    {kGdb, kFrame, R"(^#\d)",
     R"(^#{index}\s+(?:{pc} in )?(?P<function>.+?)\s\((?:\)(?:$|\s)|\.\.\.\)|(?:sig\w*=(?:\w+@entry=)?{signal}|\w+(?:@entry)?=)|$))"
     R"(.*?(?:\bat {file}:{line}|\bfrom (?P<module>\S+))?$)"},
    {kGfortran, kFrame, R"(^#\d)", R"(^#{index}\s+{pc}(?: in (?P<function>[^\s(]+)(?:\s+at {file}:{line}(?: \(discriminator \d+\))?)?)?$)"},
    {kGdb, kPlace, R"(\bat\s\S+:\d+$|\bfrom\s\S*/)", R"((?:^|\) )(?:at\s+{file}:{line}|from\s+(?P<module>\S*/\S+))$)"},

    // Intel Fortran
    {kIfort, kBegin, "forrtl:", R"(forrtl: (?:severe|error) \(\d+\): (?P<signal>(?P<cause>floating [a-z\s]+|integer divide by zero)))"},
    {kIfort, kBegin, "forrtl:", R"(forrtl: (?:severe|error) \(\d+\): .*?(?P<signal>SIG[A-Z]+|Abort).*)"},
    {kIfort, kBegin, "forrtl:", R"(forrtl: severe \(\d+\): Program Exception - (?P<signal>illegal instruction))"},
    {kIfort, kBegin, "forrtl:", R"((?P<text>forrtl: (?:severe|error) \(\d+\): .*))"},
    {kIfort, kBegin, "forrtl:", R"(forrtl: (?:warning|info) \(\d+\): .*)", Ending::kNone},
    {kIfort, kContinue, "Routine Line Source", "Image PC Routine Line Source"},
    {kIfort, kFrame, R"(\s\d{4}[0-9A-F]{12})",
     R"(^(?P<module>\S+)\s+(?P<pc>[0-9A-F]{16}) {function}\s+(?:{line}|Unknown) (?P<file>\S+)$)"},

    // PETSc
    {kPetsc, kBegin, "Caught signal number", "Caught signal number {signal}"},
    {kPetsc, kBeginText, "- Error Message -", "-+ Error Message -+"},
    {kPetsc, kEndText, "for trouble shooting|WARNING! There are|Petsc Release Version|PETSc Release Version|Petsc Development|PETSc Development",
     "^(?:See http.* for trouble shooting|WARNING! There are|P(?:etsc|ETSc) (?:Release|Development)).*"},
    {kPetsc, kContinue, R"(\snamed\s\S+\sby\s|PETSC_ARCH)", R"(^\S+ (?:on a.*\snamed|with \d+ MPI process.*\son)\s{host}\sby\s.*)"},
    {kPetsc, kFrame, R"(\sline\s\d+\s/)", R"(^(?P<function>\w+)\sline\s{line}\s(?P<file>/\S+)$)"},

    // Python
    {kFaulthandler, kBegin, "Fatal Python error:", "Fatal Python error: (?:" SIGNAL_TEXT "|{text})"},
    {kFaulthandler, kThread, "most recent call first",
     R"((?:(?P<text>Current thread 0x\w+|Stack)|Thread 0x\w+)(?: \[[^\]]*\])? \(most recent call first\))"},
    {kFaulthandler, kFrame, R"(File ")", R"x(File "(?P<file>[^"]+)", line (?:{line}|\?+) in {function})x"},
    {kFaulthandler, kEnd, "Extension modules:", "Extension modules:"},
    {kPython, kBegin, "most recent call last", R"(Traceback \(most recent call last\))"},
    {kPython, kFrame, R"(File ")", R"x(File "(?P<file>[^"]+)", line {line}(?:, in (?P<function><[^>]+>|[\w.]+)|$))x"},
    {kPython, kChain, "the above exception|The above exception",
     "During handling of the above exception|The above exception was the direct cause"},
    {kPython, kChain, "Original Traceback", R"(^(?P<text>Original))"},

    // Java, Julia, R, ROOT, and handlers of the program's own
    {kOwnHandler, kBegin, R"(\) at pc=)", R"(^# (?P<signal>SIG[A-Z]+) \(0x\w+\) at pc=\w+, pid={pid}.*)"},
    {kOwnHandler, kBegin, R"(\): (?:Segmentation fault|Bus error|Illegal instruction)$)",
     R"(^(?:signal )?(?:\d+ )?\([\d.-]+\): (?P<signal>Segmentation fault|Bus error|Illegal instruction)$)"},
    {kOwnHandler, kBegin, R"((?:caught|Break \**) (?:seg|floating|illegal|bus))",
     R"(^\** (?:caught|Break \**) (?P<signal>segfault|segmentation violation|floating point exception|illegal \w+|bus error))"},
    {kOwnHandler, kBegin, "(?:[Cc]aught|[Rr]eceived|[Gg]ot) (?:fatal )?(?:[Ss]ignal|SIG)",
     R"(\b(?:[Cc]aught|[Rr]eceived|[Gg]ot) (?:fatal )?(?:[Ss]ignal:? (?:number )?)?(?P<signal>SIG(?:SEGV|FPE|BUS|ILL)|4|7|8|11)\b.*)"},
    {kOwnHandler, kBegin, "terminated with signal", R"(^[^\s:]+:{pid} terminated with signal {signal} at PC=.*)"},  // PSM's
    {kOwnHandler, kBegin, "(?:exception|fault)!$", "^" SIGNAL_TEXT "!$"},

    // What glibc, libstdc++, tcmalloc and jemalloc print before they abort
    {kRuntime, kBegin, "Error in [`']|glibc detected",
     R"((?:Error in [`'][^']*'|glibc detected \** \S+): (?P<text>.*?): 0x[[:xdigit:]]+)"},
    {kRuntime, kBegin, R"(\(\): |double free or|corrupted (?:size|double))",
     R"((?P<text>(?:\b(?:free|malloc|realloc|calloc|munmap_chunk|mremap_chunk|malloc_consolidate|tcache_thread_shutdown|int_mallinfo))"
     R"(\(\): (?:invalid|double|corrupted|unaligned|unsorted|smallbin|largebin|mismatching|memory corruption|too many|chunk)[a-z_>.\s\d-]*?)"
     R"(|double free or corruption|corrupted size vs\. prev_size[a-z\s]*?|corrupted double-linked list)(?: \([!a-z_\s]+\))?)$)"},
    {kRuntime, kBegin, "stack smashing detected|buffer overflow detected", "(?P<text>(?:stack smashing|buffer overflow) detected)"},
    {kRuntime, kBegin, "Fatal glibc error", "(?P<text>Fatal glibc error:.*)"},
    {kRuntime, kBegin, "Assertion [`']", R"((?P<text>(?:\S+: )?\S+:\d+: .*Assertion [`'].*' failed\.?))"},
    {kRuntime, kBegin, "terminate called|terminating (?:with|due to)",
     R"((?P<text>terminate called (?:after throwing an instance of '[^']*'|without an active exception)|terminating (?:with|due to) uncaught exception.*))"},
    {kRuntime, kMoreText, R"(what\(\):)", R"(what\(\): (?P<text>.+))"},
    {kRuntime, kBegin, "Attempt to (?:free|get the size|realloc)",
     R"((?P<text>Attempt to (?:free|realloc|get the size of an) invalid pointer:? (?:0x[[:xdigit:]]+)?))"},
    {kRuntime, kBegin, "Invalid deallocation detected|size mismatch detected|Failed assertion:",
     R"((?P<text>Invalid deallocation detected.*|(?:<jemalloc>: )?size mismatch detected \(true size.*|<jemalloc>: \S+ Failed assertion:.*))"},
    {kRuntime, kBareFrame, GLIBC_FRAME_KEYWORD, "^" GLIBC_FRAME},
    {kRuntime, kBareFrame, R"(\d\s+\S+\s+0x[[:xdigit:]]{16})",  // macOS
     R"(^\d+\s+(?P<module>\S+)\s+(?P<pc>0x[[:xdigit:]]{16}) {function} \+ \d+$)"},
    {kRuntime, kContinue, "= Backtrace:", "=+ Backtrace: =+"},

    // GROMACS
    {kApplication, kBegin, "Source (?:code )?file:", R"(Source (?:code )?file: {file},? \(?line:? {line})"},
    {kApplication, kAdd, "MPI rank:", R"(MPI rank: {rank} \(out of {size}\))"},
    {kApplication, kAddText, "Fatal error:|Assertion failed:|Inconsistency in user input:|Error in user input:",
     "^(?:Fatal error|Assertion failed|Inconsistency in user input|Error in user input):$"},
    {kApplication, kEnd, "For more information and tips", "For more information and tips"},

    // The loader, the kernel and the shell
    {kApplication, kBegin, "symbol lookup error:|error while loading shared",
     R"((?P<text>(?:\S+: )?(?:symbol lookup error|error while loading shared libraries):.*))"},
    {kLinux, kBegin, "segfault at",
     R"(\[{tid}\]: (?P<signal>segfault) at (?P<address>[[:xdigit:]]+) ip (?P<pc>[[:xdigit:]]+) sp {sp} error {fault})"
     R"((?: in {module}\[)?)"},
    {kLinux, kBegin, "traps:",
     R"(traps: .*\[{tid}\] (?:trap )?(?P<signal>general protection|divide error|invalid opcode).*? ip:(?P<pc>[[:xdigit:]]+)(?:.* in {module}\[)?)"},
    {kLinuxOnArm, kBegin, "unhandled exception:",
     R"(\[{tid}\]: unhandled exception: (?:[^,]*, ESR {syndrome}, )?(?:level \d )?)"
     R"((?P<signal>(?:translation|permission|alignment) fault|undefined instruction|User debug trap)(?: in {module}\[)?)"},
    {kLinuxOnArm, kBegin, "unhandled (?:level|alignment)",  // before Linux 4.17
     R"(\[{tid}\]: unhandled [\w\s]+ fault \({signal}\) at {address}, esr {syndrome})"},
    {kLinuxOnArm, kContinue, "pc :", R"(\bpc : (?:\[<)?(?P<pc>[[:xdigit:]]{16}))"},
    {kOomKiller, kBegin, "Killed process", R"([Oo]ut of memory: Killed process {pid})"},
    {kShell, kBegin, R"(line \d+: \d+ [A-Z])", R"(line \d+: {pid} )" SIGNAL_TEXT R"((?: \(core dumped\))?(?:\s+{module})?)"},
    {kShell, kBegin, "core dumped", "^" SIGNAL_TEXT R"( \(core dumped\))"},
    {kShell, kBegin, R"(^(?:\S+: )?(?:Segmentation fault|Floating.point exception|Illegal instruction|Bus error)$)",
     R"(^(?:\S*[./]\S*: )?)" SIGNAL_TEXT "$"},
    {kShell, kBegin, "^User defined signal", R"(^(?P<signal>User defined signal \d)$)"},

    // What the program and the test driver say
    {kApplication, kRankOfJob, R"(\d,? (?:out )?of \d|(?:ank|rocess) \d+/\d|\d,? size)",
     R"((?i)\b(?:rank|process|proc|task|processor|pe)[\s:=#]*{rank}(?:,? (?:out )?of |/|,? size[\s:=]*){size}\b)"},
    {kApplication, kCtest, R"(Test command:|Test timeout computed|Test #\d)", R"(Test command:|Test timeout computed|Test #\d+:)"},
});

using Clue = LogClue::Kind;
constexpr auto kClues = std::to_array<ClueRow>({
    {Clue::kMemoryLimitMet, "memory limit at some point"},
    {Clue::kOomKill, "oom[_-]kill event|Out Of Memory$|[Oo]ut of memory: Kill|cgroup out-of-memory handler|"
                     "OOM killer terminated|job killed: [pv]*mem |cgroup/OOM: Killed|[Ee]xceeded (?:its )?memory (?:limit|quota|allocation)|exceeds job hard limit .[hs]_vmem|"
                     "[Ee]xceeded (?:job|step) memory limit|TERM_MEMLIMIT|OOMKilled"},
    {Clue::kTimeLimit, "DUE TO TIME LIMIT|job killed: walltime",
     R"((?P<text>(?:(?:STEP|JOB|CANCELLED)\s.*)?DUE TO TIME LIMIT|job killed: walltime[^*]*\b))", Clue::kCancelled},
    {Clue::kCancelled, "CANCELLED AT", R"((?P<text>(?:(?:STEP|JOB)\s.*)?CANCELLED AT(?:.*[^*\s])?))"},
    {Clue::kCudaStub, "CUDA_ERROR_STUB_LIBRARY|cudaErrorStubLibrary|driver is a stub library"},
    // A GPU's memory is not the node's.
    {Clue::kCudaInUse, "(?:CUDA|HIP) out of memory|CUDA_ERROR|CUDA error|cudaError"},
    {Clue::kRegistrationFailed, R"(ibv_(?:reg_mr|create_[cq][qp]).*Cannot allocate memory)"},
    {Clue::kReallocFailed, "Failed to realloc|realloc(?:\\(\\))? (?:of|failed)",
     R"(realloc\D{0,20}{count} bytes)"},
    {Clue::kAllocationFailed, "Cannot allocate memory|bad_alloc|MemoryError|insufficient virtual memory|"
                              "Not enough memory|Allocation would exceed memory limit|can't allocate memory|"
                              "Out of memory\\. |(?:malloc|calloc)(?:\\(\\))? failed"},
    {Clue::kPmixStoreFull, "PMIX ERROR:", R"(PMIX ERROR: (?:OUT-OF-RESOURCE|PMIX_ERR_OUT_OF_RESOURCE|PMIX_ERR_NOMEM) in file \S*(?:dstore|shmem)\w*\.c(?: at line \d+)?)"},
    {Clue::kPmixStoreFailed, "PMIX ERROR:", R"(PMIX ERROR: ERROR in file \S*(?:dstore_segment|gds_dstore|pmix_mmap)\.c(?: at line \d+)?)"},
    {Clue::kScratchFull, R"(It appears as if there is not enough space for|CANNOT CREATE FIFO)",
     "not enough space for|errno 28$"},  // ENOSPC
    {Clue::kScratchFull, "No space left on device|[Nn]ot enough (?:space|memory) to write",
     "/tmp|/dev/shm|shm_open|shmget|TMPDIR|ompi[.-]|[Ss]hared.memory|session"},
    {Clue::kDiskFull, "No space left on device|Disk quota exceeded"},
    {Clue::kWrongLauncher, R"(direct launched using "srun"|PMI server not found|No PMIx server was reachable|PMII_singinit: execv failed)"},
    {Clue::kMissingMpiSymbol, "undefined symbol: (?:ompi_|MPIR_)"},
    {Clue::kTwoOpenMps, "OMP: Error #", "already initialized"},
    {Clue::kKernelCopyFailed, "Read -\\d, expected|process_vm_(?:read|write)v", "errno = 14$|Bad address"},  // EFAULT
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
    {SIGSEGV, "translation fault", "permission fault"},
    {SIGABRT, "SIGABRT", "Abort"},
    {SIGBUS, "SIGBUS", "Bus"},
    {SIGBUS, "SIGBUS", "alignment fault"},
    {SIGFPE, "SIGFPE", "Floating"},
    {SIGFPE, "floating", "divide error"},
    {SIGFPE, "Erroneous arithmetic operation", "floating"},
    {SIGFPE, "SIGFPE", "integer divide"},
    {SIGSEGV, "segmentation violation", "Segfault"},
    {SIGSEGV, "sigSegv", "Segmentation"},
    {SIGFPE, "sigFpe", "Floating"},
    {SIGBUS, "bus error", "Bus"},
    {SIGILL, "SIGILL", "Illegal"},
    {SIGILL, "SIGILL", "illegal"},
    {SIGILL, "undefined instruction", "invalid opcode"},
    {SIGKILL, "SIGKILL", "Killed"},
    {SIGTERM, "SIGTERM", "Terminated"},
    {SIGINT, "SIGINT", "Interrupt"},
    {SIGHUP, "SIGHUP", "Hangup"},
    {SIGQUIT, "SIGQUIT", "Quit"},
    {SIGTRAP, "SIGTRAP", "Trace"},
    {SIGTRAP, "SIGTRAP", "User debug trap"},
    {SIGPIPE, "SIGPIPE", "Broken pipe"},
    {SIGALRM, "SIGALRM", "Alarm"},
    {SIGXCPU, "SIGXCPU", "CPU time"},
    {SIGXFSZ, "SIGXFSZ", "File size"},
    {SIGSYS, "SIGSYS", "Bad system call"},
    {SIGUSR1, "SIGUSR1", "User defined signal 1"},
    {SIGUSR2, "SIGUSR2", "User defined signal 2"},
});

constexpr auto kSignalCodes = std::to_array<std::pair<std::string_view, int>>({
    {"address not mapped", SEGV_MAPERR},
    {"invalid permissions", SEGV_ACCERR},
    {"Sent by the kernel", SI_KERNEL},
    {"integer divide by zero", FPE_INTDIV},
    {"integer overflow", FPE_INTOVF},
    {"floating-point divide by zero", FPE_FLTDIV},
    {"floating divide by zero", FPE_FLTDIV},
    {"floating-point overflow", FPE_FLTOVF},
    {"floating overflow", FPE_FLTOVF},
    {"floating-point underflow", FPE_FLTUND},
    {"floating underflow", FPE_FLTUND},
    {"floating-point inexact", FPE_FLTRES},
    {"floating inexact", FPE_FLTRES},
    {"floating-point invalid", FPE_FLTINV},
    {"floating invalid", FPE_FLTINV},
    {"kill(2)", SI_USER},
    {"tkill(2)", SI_TKILL},
    {"sigqueue(2)", SI_QUEUE},
});

}  // namespace

std::span<const FieldForm> field_forms() { return kFields; }
std::span<const PrefixRow> prefix_rows() { return kPrefixes; }
std::span<const LineRow> line_rows() { return kLines; }
std::span<const ClueRow> clue_rows() { return kClues; }

std::string_view notable_keyword() {
  return R"(Sanitizer:|runtime error:|== Invalid|FATAL|Watchdog caught|Node failure|Memory access fault|retry count)";
}

int signal_in(std::string_view text) {
  if (const auto number = parse_int(text)) return *number > 0 && *number < NSIG ? *number : 0;
  const SignalWords* known = find_first(kSignals, [&](const SignalWords& each) {
    return text == each.name || text.starts_with(each.description);
  });
  return known != nullptr ? known->signal : 0;
}

std::optional<int> signal_code_in(std::string_view text) {
  const auto* known =
      find_first(kSignalCodes, [&](const auto& each) { return text.starts_with(each.first); });
  return known != nullptr ? known->second : parse_int(text);
}

bool is_sent_signal(int signal) {
  return signal != 0 && !is_crash_signal(signal) && signal != SIGSYS;
}

}  // namespace mpiwhy::logs
