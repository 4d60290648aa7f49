// The formats that cannot be produced here, and the traps of all. Every log in this file is written
// by hand, after the code that prints it; tests/end_to_end/logs_test.cpp has real ones.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "base/text.h"
#include "diagnose/diagnose.h"
#include "report/html/html.h"
#include "report/report.h"
#include "support/pasted.h"
#include "unit/logged_job.h"

namespace mpiwhy {
namespace {

Diagnosis job_of(const std::string& log) { return diagnose(logged_job(log)); }

std::string summary_of(const Snapshot& process) {
  std::string text = process.rank ? fmt::format("rank {}", *process.rank) : "no rank";
  if (process.pid != 0) text += fmt::format(" pid {}", process.pid);
  if (process.host) text += " on " + *process.host;
  if (process.crash) text += " " + signal_name(process.crash->signal);
  if (process.crash && process.crash->address)
    text += fmt::format(" at {}", *process.crash->address);
  if (process.sent_signal) text += " got " + signal_name(process.sent_signal->signal);
  if (const auto& exit = process.exit) {
    text += exit->kind == Exit::Kind::kAbort     ? " abort"
            : exit->kind == Exit::Kind::kOomKill ? " oom"
                                                 : " exit";
    if (exit->code) text += fmt::format(" {}", *exit->code);
  }
  for (const Thread& thread : process.threads) {
    if (thread.mpi) text += " in " + thread.mpi->name;
    for (const Frame& frame : thread.frames) {
      text += &frame == thread.frames.data() ? " | " : " < ";
      text += frame.function || frame.module || !frame.file ? short_name(frame) : *frame.file;
      if (frame.line) text += fmt::format(":{}", *frame.line);
    }
  }
  return text;
}

std::string summary_of(const Diagnosis& job) {
  std::vector<std::string> parts;
  parts.reserve(job.processes.size());
  for (const Snapshot& process : job.processes) parts.push_back(summary_of(process));
  for (const Finding& finding : job.findings) {
    if (finding.severity == Severity::kCause)
      parts.push_back(fmt::format("{} {}", name_of(finding.certainty), finding.id));
  }
  return join(parts, "; ");
}

struct Case {
  const char* name;
  const char* log;
  const char* expected;
};

// clang-format off
const std::vector<Case> kCases = {
{"OpenMpi5Tags", R"(
[prterun-n1-7@1,2]<stderr>: [n1:00420] *** Process received signal ***
[prterun-n1-7@1,2]<stderr>: [n1:00420] Signal: Segmentation fault (11)
[prterun-n1-7@1,2]<stderr>: [n1:00420] Signal code: Address not mapped (1)
[prterun-n1-7@1,2]<stderr>: [n1:00420] Failing at address: (nil)
[Sun Mar  1 10:00:01 2026][1,2][n1:420]<stderr>: [n1:00420] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[2]<stderr>: [n1:00420] [ 1] /x/app(_ZN4Mesh6refineEi+0x1a) [0x55000000111a]
prterun noticed that process rank 2 with PID 420 on node n1 exited on
signal 11 (Segmentation fault).
)", "rank 2 pid 420 on n1 SIGSEGV at 0x0 | Mesh::refine(); likely null-dereference"},

{"ArmGfortranWithoutModules", R"(
Program received signal SIGSEGV: Segmentation fault - invalid memory reference.

Backtrace for this error:
#0  0xffffa054ce77 in ???
#1  0xffffa054be7f in ???
#2  0xffffa096c7bb in ???
#3  0xaaaaae7b0ce8 in refine
	at /x/grid.f90:9
)", "no rank SIGSEGV | refine():9"},

{"ArmStackAddress", R"(
[n1:139  :0:139] Caught signal 11 (Segmentation fault: address not mapped to object at address 0xffffd11b7060)
)", "no rank pid 139 on n1 SIGSEGV at 0xffffd11b7060; possible stack-overflow"},

{"ArmLibraryAddress", R"(
[n1:139  :0:139] Caught signal 11 (Segmentation fault: address not mapped to object at address 0xffff9b6e4000)
)", "no rank pid 139 on n1 SIGSEGV at 0xffff9b6e4000; likely bad-address"},

{"ArmMisalignedInSharedMemory", R"(
[n1:00420] *** Process received signal ***
[n1:00420] Signal: Bus error (7)
[n1:00420] Signal code: Invalid address alignment (1)
[n1:00420] Failing at address: 0x3bbc6c03
[n1:00420] [ 0] linux-vdso.so.1(__kernel_rt_sigreturn+0x0)[0xffffb46817bc]
[n1:00420] [ 1] /x/mca_btl_vader.so(mca_btl_vader_poll_handle_frag+0x1c)[0xffffb060d7ec]
)", "no rank pid 420 on n1 SIGBUS at 0x3bbc6c03 | mca_btl_vader_poll_handle_frag(); possible bad-address"},

{"ArmOtherPageSize", R"(
<jemalloc>: Unsupported system page size
terminate called without an active exception
Aborted (core dumped)
)", "no rank SIGABRT; likely load-failure"},

{"ArmTrap", R"(
mpirun noticed that process rank 1 with PID 420 on node n1 exited on signal 5 (Trace/breakpoint trap).
)", "rank 1 pid 420 on n1 SIGTRAP; possible illegal-instruction"},

{"TagsInTheMiddleOfLines", R"(
[1,0]<stderr>:[n1:00010] Signal: Bus error (7)
[1,1]<stderr>:[n1:00011] Signal: Floating point exception (8)
[1,0]<stderr>:[n1:00010] [ 0] [1,1]<stderr>:[n1:00011] [1,0]<stderr>:/x/libc.so.6(+0x3c050)[0x7f000003c050]
[1,1]<stderr>:[ 0] /x/libc.so.6(+0x3c050)[0x7e000003c050]
[1,1]<stderr>:[n1:00011] [ 1] [1,0]<stderr>:[n1:00010] [ 1] [1,1]<stderr>:/x/app(divide+0x1)[0x401001]
[1,0]<stderr>:/x/app(load+0x2)[0x402002]
)", "rank 0 pid 10 on n1 SIGBUS | load(); rank 1 pid 11 on n1 SIGFPE | divide(); likely arithmetic-error"},

{"OtherOutputBetweenAnIndexAndItsFrame", R"(
[1,0]<stderr>:[n1:00010] Signal: Bus error (7)
[1,0]<stderr>:[n1:00010] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[1,0]<stderr>:[n1:00010] [1,0]<stderr>:[ 1] --------------------------------------------------------------------------
Primary job  terminated normally, but 1 process returned
--------------------------------------------------------------------------
[1,0]<stderr>:/x/app(load+0x2)[0x402002]
[1,0]<stderr>:[n1:00010] [ 2] /x/app(main+0x2)[0x403002]
)", "rank 0 pid 10 on n1 SIGBUS | load() < main()"},

{"UntaggedRanksAreToldApartByTheirAddresses", R"(
[n1:00010] Signal: Floating point exception (8)
[n1:00011] Signal: Floating point exception (8)
[n1:00010] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[n1:00011] [ 0] /x/libc.so.6(+0x3c050)[0x7e000003c050]
[n1:00010] [ 1] [n1:00011] [ 1] /x/liba.so(first+0x1)[0x7f0000100001]
/x/liba.so(second+0x2)[0x7e0000100102]
)", "no rank pid 10 on n1 SIGFPE | first(); no rank pid 11 on n1 SIGFPE | second(); likely arithmetic-error; likely arithmetic-error"},

{"SageMaker", R"(
2026-03-01T10:00:01.100+01:00 [1,mpirank:5,algo-2]:[algo-2:00077] Signal: Segmentation fault (11)
2026-03-01T10:00:01.100+01:00 [1,mpirank:5,algo-2]:[algo-2:00077] Failing at address: 0x560000001000
2026-03-01T10:00:01.100+01:00 [1,mpirank:5,algo-2]:[algo-2:00077] [ 0] [1,mpirank:5,algo-2]:/x/libpthread.so.0(+0x14420)[0x7f0000014420]
2026-03-01T10:00:01.100+01:00 [1,mpirank:5,algo-2]:[algo-2:00077] [ 1]
2026-03-01T10:00:01.100+01:00 [1,mpirank:5,algo-2]:/x/ops.so(+0x1234)[0x7f1000001234]
)", "rank 5 pid 77 on algo-2 SIGSEGV at 0x560000001000 | ops.so+0x1234; likely bad-address"},

{"ARaisedSignalHasNoAddress", R"(
[n1:04660] Signal: Segmentation fault (11)
[n1:04660] Signal code:  (-6)
[n1:04660] Failing at address: 0x3e800001234
[n1:04660] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[n1:04660] [ 1] /x/libc.so.6(gsignal+0x12)[0x7f000003bfb2]
[n1:04660] [ 2] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[n1:04660] [ 3] /x/app[0x401136]
)", "no rank pid 4660 on n1 SIGSEGV | app+0x401136"},

{"UcxBeforeOpenMpi", R"(
[n1:466  :0:470] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x8)
BFD: Dwarf Error: found dwarf version '5', this reader only handles version 2, 3 and 4 information.
==== backtrace (tid:    470) ====
 0 0x0000000000012ce0 __funlockfile()  :0
 1 0x000000000018b8f5 __nss_database_lookup()  ???:0
 2 0x00000000000a1000 PMPI_Bcast()  /src/pbcast.c:114
 3 0x0000000000401200 halo::exchange()  /src/halo.cpp:31
=================================
[n1:00466] *** Process received signal ***
[n1:00466] Signal: Segmentation fault (11)
[n1:00466] Signal code:  (-6)
[n1:00466] Failing at address: 0x3e8000001d2
)", "no rank pid 466 on n1 SIGSEGV at 0x8 in MPI_Bcast | address 0x0 < PMPI_Bcast():114 < halo::exchange():31; likely null-dereference"},

{"ALastFrameWithoutItsAddress", R"(
[n1:00010] Signal: Bus error (7)
[n1:00010] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[n1:00010] [ 1] /x/app(load+0x2)[0x40
)", "no rank pid 10 on n1 SIGBUS | load()"},

{"MptNamesTheSignalLast", R"(
-1:MPT ERROR: MPI_COMM_WORLD rank 61 has terminated without calling MPI_Finalize()
-1:	aborting job
MPT: Received signal 11
)", "rank 61 SIGSEGV"},

{"MacOs", R"(
[mac:00501] Signal: Abort trap: 6 (6)
[mac:00501] [ 0] 0   libsystem_platform.dylib            0x00007fff6e5e45fd _sigtramp + 29
[mac:00501] [ 1] 1   app                                 0x0000000100000f50 solve + 16
)", "no rank pid 501 on mac SIGABRT | solve()"},

{"OpenMpiErrorWithGarbageForARank", R"(
[n1:00090] *** An error occurred in MPI_Recv
[n1:00090] *** reported by process [47001,140733193388033]
[n1:00090] *** MPI_ERR_TRUNCATE: message truncated
)", "no rank in MPI_Recv; likely mpi-error"},

{"OpenMpi5Abort", R"(
MPI_ABORT was invoked on rank 0 in communicator MPI COMM 3 SPLIT FROM 0
  Proc: [[5123,1],6]
  Errorcode: 2
)", "rank 6 abort 2; likely rank-died"},

{"ACallAfterFinalize", R"(
*** The MPI_Comm_size() function was called after MPI_FINALIZE was invoked.
[n1:00090] Local abort after MPI_FINALIZE started completed successfully
)", "no rank pid 90 on n1 in MPI_Comm_size; likely mpi-error"},

{"NoFinalize", R"(
mpirun has exited due to process rank 3 with PID 0 on
node n2 exiting improperly. There are three reasons this could occur:
)", "rank 3 on n2 exit; likely rank-died"},

{"Mvapich2", R"(
[n4:mpi_rank_9][error_sighandler] Caught error: Segmentation fault (signal 11)
[n4:mpi_rank_9][print_backtrace]   0: /x/libmpi.so.12(print_backtrace+0x1c) [0x2b000050001c]
[n4:mpi_rank_9][print_backtrace]   1: /x/libmpi.so.12(error_sighandler+0x59) [0x2b0000500159]
[n4:mpi_rank_9][print_backtrace]   2: /x/libpthread.so.0(+0xf630) [0x2b000100f630]
[n4:mpi_rank_9][print_backtrace]   3: /x/libmpi.so.12(free+0x4f) [0x2b000060004f]
[n4:mpi_rank_9][print_backtrace]   4: /x/app() [0x401136]
[n4:mpispawn_0][child_handler] MPI process (rank: 9, pid: 808) terminated with signal 11 -> abort job
)", "rank 9 pid 808 on n4 SIGSEGV | free() < app+0x401136; possible allocator-mismatch"},

{"AHealthyRun", R"(
WARNING: Error in initializing MVAPICH2 ptmalloc library.Continuing without InfiniBand registration cache support.
Hello from rank 0 of 2, with CUDA
Hello from rank 1 of 2, with CUDA
At line 12 of file io.f90
Fortran runtime warning: An array temporary was created
[proxy:0:1@n2] HYD_pmcd_pmip_control_cmd_cb (pm/pmiserv/pmip_cb.c:887): assert (!closed) failed
)", ""},

{"JavaAbortsAfterItsReport", R"(
#  SIGSEGV (0xb) at pc=0x00002ac4ff55259c, pid=700, tid=701
mpirun noticed that process rank 1 with PID 700 on node n1 exited on signal 6 (Aborted).
)", "rank 1 pid 700 on n1 SIGSEGV"},

{"JuliasPidIsNoRank", R"(
[48211] signal (11.1): Segmentation fault
)", "no rank SIGSEGV"},

{"RCatchesAFault", R"(
 *** caught illegal operation ***
)", "no rank SIGILL; likely illegal-instruction"},

{"AProgramCatchesAFault", R"(
[rank3]: Solver: received signal 8, writing a checkpoint
)", "rank 3 SIGFPE; likely arithmetic-error"},

{"AWrappersShellAndTheLauncherSeeOneProcess", R"(
./wrap.sh: line 5: 10200 Aborted                 "$@"
n1: rank 11 exited with code 134
)", "rank 11 pid 10200 on n1 SIGABRT"},

{"AlpsNamesTheSignal", R"(
Application 1003 exit signals: Segmentation fault
)", "no rank SIGSEGV"},

{"HydrasClosingLineIsNotBelieved", R"(
=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES
=   PID 700 RUNNING AT n1
=   EXIT CODE: 134
YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Terminated (signal 15)
)", "no rank pid 700 on n1 SIGABRT"},

{"IntelMpiAndIfort", R"(
forrtl: severe (174): SIGSEGV, segmentation fault occurred
Image              PC                Routine            Line        Source
ocean              00000000004AF0AA  Unknown               Unknown  Unknown
libpthread-2.28.s  00007F0000012CF0  Unknown               Unknown  Unknown
ocean              0000000000412345  advect_                   212  advect.f90
=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES
=   RANK 0 PID 50 RUNNING AT n1
=   KILLED BY SIGNAL: 9 (Killed)
=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES
=   RANK 1 PID 51 RUNNING AT n1
=   EXIT STATUS: 174
)", "rank 1 pid 51 on n1 SIGSEGV | advect_():212; rank 0 pid 50 on n1 got SIGKILL"},

{"SrunLabels", R"(
 3: forrtl: error (78): process killed (SIGTERM)
12: free(): invalid next size (normal)
srun: error: n2: task 12: Aborted (core dumped)
srun: error: n1: tasks 3,5-6: Terminated
slurmstepd: error: *** STEP 77.0 ON n1 CANCELLED AT 2026-03-01T10:00:01 ***
)", "rank 3 on n1 got SIGTERM; rank 12 on n2 SIGABRT; rank 5 on n1 got SIGTERM; rank 6 on n1 got SIGTERM; likely heap-corruption"},

{"ACtestNumberIsNoRank", R"(
7: [n1:00420] Signal: Illegal instruction (4)
7: mpiexec noticed that process rank 1 with PID 0 on node n1 exited on signal 4 (Illegal instruction).
)", "rank 1 pid 420 on n1 SIGILL; likely illegal-instruction"},

{"SlurmOomKill", R"(
slurmstepd: error: Detected 1 oom_kill event in StepId=77.0. Some of the step tasks have been OOM Killed.
srun: error: n2: task 4: Out Of Memory
srun: error: n1: task 0: Killed
)", "rank 4 on n2 oom; rank 0 on n1 got SIGKILL; likely memory-limit"},

{"OlderSlurmOomKill", R"(
mpirun noticed that process rank 2 with PID 0 on node n1 exited on signal 9 (Killed).
slurmstepd: error: Detected 2 oom-kill event(s) in step 77.batch cgroup.
)", "rank 2 on n1 got SIGKILL; likely memory-limit"},

{"TimeLimit", R"(
slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO TIME LIMIT ***
)", "no rank; likely time-limit"},

{"Pals", R"(
x1000c0s1b0n0 3: double free or corruption (fasttop)
x1000c0s1b0n0: rank 3 died from signal 6 and dumped core
x1000c0s1b0n1: rank 8 died from signal 15
)", "rank 3 on x1000c0s1b0n0 SIGABRT; rank 8 on x1000c0s1b0n1 got SIGTERM; likely double-free"},

{"CrayMpich", R"(
MPICH ERROR [Rank 4] [job id ] [Sun Mar  1 10:00:01 2026] [unknown] [nid001] - Abort(1) (rank 4 in comm 0): Fatal error in PMPI_Wait: Message truncated
aborting job:
Fatal error in PMPI_Wait: Message truncated
nid001: rank 4 exited with code 255
)", "rank 4 on nid001 exit 255 in MPI_Wait; likely mpi-error"},

{"CrayGpuLayerAndAlps", R"(
(GTL DEBUG: 2) cuIpcOpenMemHandle: invalid argument, CUDA_ERROR_INVALID_VALUE, line no 272
Sun Mar  1 10:00:01 2026: [PE_5]:inet_connect:socket error state Connection timed out
_pmiu_daemon(SIGCHLD): [NID 00012] [c0-0c0s3n0] [Sun Mar  1 10:00:01 2026] PE RANK 2 exit signal Aborted
)", "rank 2 SIGABRT; rank 5; likely gpu-error"},

{"AtpIsOutermostFirst", R"(
ATP Stack walkback for Rank 17 starting:
  _start@start.S:118
  main@model.c:40
  step@model.c:12
ATP Stack walkback for Rank 17 done
Process died with signal 11: 'Segmentation fault'
)", "rank 17 SIGSEGV | step():12 < main():40 < _start():118"},

{"GfortranRanksInterleave", R"(
Program received signal SIGFPE: Floating-point exception - erroneous arithmetic operation.
Program received signal SIGFPE: Floating-point exception - erroneous arithmetic operation.
#0  0x7f00000218c2 in ???
#0  0x7e00000218c2 in ???
#1  0x7e0000020a55 in ???
#1  0x7f0000020a55 in ???
#2  0x7f000005a04f in ???
#3  0x401111 in __flux_MOD_limit
	at /src/flux.f90:9
#2  0x7e000005a04f in ???
#3  0x402AAA in source_ at source.f90:4
)", "no rank SIGFPE | source_():4; no rank SIGFPE | flux::limit():9; likely arithmetic-error; likely arithmetic-error"},

{"Petsc", R"(
[1]PETSC ERROR: [0]PETSC ERROR: Caught signal number 15 Terminate: Some process (or the batch system) has told this process to end
[1]PETSC ERROR: Caught signal number 11 SEGV: Segmentation Violation, probably memory access out of range
[1]PETSC ERROR: #1 MatMult_SeqAIJ() at /src/aij.c:1480
[1]PETSC ERROR: #2 MatMult() at /src/matrix.c:2565
application called MPI_Abort(MPI_COMM_WORLD, 59) - process 1
)", "rank 0 got SIGTERM; rank 1 SIGSEGV | MatMult_SeqAIJ():1480 < MatMult():2565"},

{"FaulthandlerAfterPytestsDots", R"(
tests/test_io.py ....Fatal Python error: Bus error
Thread 0x00007f0000001700 (most recent call first):
  File "/x/pool.py", line 5 in wait
Current thread 0x00007f0000002740 (most recent call first):
  File "/x/io.py", line 8 in read
  File "/x/main.py", line 2 in <module>
)", "no rank SIGBUS | read():8 < <module>:2 | wait():5"},

{"AChainedPythonException", R"(
[rank3]: Traceback (most recent call last):
[rank3]:   File "/x/a.py", line 2, in get
[rank3]: KeyError: 'x'
[rank3]: During handling of the above exception, another exception occurred:
[rank3]: Traceback (most recent call last):
[rank3]:   File "/x/a.py", line 9, in <module>
[rank3]:     grow()
[rank3]:   File "/x/a.py", line 4, in grow
[rank3]: MemoryError
)", "rank 3 | grow():4 < <module>:9; likely memory-limit"},

{"OlderGlibc", R"(
*** Error in `./app': free(): invalid pointer: 0x00007f0000001010 ***
======= Backtrace: =========
/x/libc.so.6(+0x81299)[0x7f0000081299]
/x/app(release-0x10)[0x400600]
======= Memory map: ========
00400000-00401000 r-xp 00000000 fd:00 1234 /x/app
)", "no rank SIGABRT | libc.so.6+0x81299 < release(); possible invalid-free"},

{"Tcmalloc", R"(
src/tcmalloc.cc:333] Attempt to free invalid pointer 0x55d0c3a41f00
job.sh: line 9:  3111 Aborted                 (core dumped) ./app
)", "no rank pid 3111 SIGABRT; possible allocator-mismatch"},

{"Jemalloc", R"(
<jemalloc>: size mismatch detected (true size 64 vs input size 32), likely caused by application sized deallocation bugs
)", "no rank SIGABRT; possible invalid-free"},

{"BadAlloc", R"(
terminate called after throwing an instance of 'std::bad_alloc'
  what():  std::bad_alloc
srun: error: n1: task 1: Aborted
)", "rank 1 on n1 SIGABRT; likely memory-limit"},

{"Kernel", R"(
[ 8123.456789] app[3200]: segfault at 7ffd00001ff8 ip 0000550000001139 sp 00007ffd00002000 error 6 in app[550000001000+1000] likely on CPU 3 (core 1, socket 0)
Mar  1 10:00:01 n1 kernel: Memory cgroup out of memory: Killed process 3300 (app) total-vm:900kB
)", "no rank SIGSEGV at 0x7ffd00001ff8 | address 0x550000001139; no rank pid 3300 oom; likely memory-limit; likely stack-overflow"},

{"KernelOnArm", R"(
[   29.806840] app[3200]: unhandled exception: DABT (lower EL), ESR 0x0000000092000004, level 0 translation fault in libc.so.6[ffff8ac90000+18c000]
[   29.807001] CPU: 1 PID: 3200 Comm: app Not tainted 6.1.0-50-arm64 #1
[   29.807130] pc : 0000ffff8ad2e6d0
[   29.807139] lr : 0000aaaab2f90aa8
)", "no rank SIGSEGV | address 0xffff8ad2e6d0"},
{"KernelOnArmAfterANullCall", R"(
Mar  1 10:00:01 n1 kernel: app[3200]: unhandled exception: IABT (lower EL), ESR 0x82000004, level 0 translation fault in app[aaaaae030000+2000]
Mar  1 10:00:01 n1 kernel: pc : 0000000000000000
)", "no rank SIGSEGV at 0x0 | address 0x0; likely null-dereference"},
{"KernelOnArmLeavesTheSignalToTheLauncher", R"(
app[3200]: unhandled exception: DABT (lower EL), ESR 0x92000047, level 3 translation fault in app[aaaaae030000+2000]
mpirun noticed that process rank 1 with PID 3200 on node n1 exited on signal 7 (Bus error).
)", "rank 1 pid 3200 on n1 SIGBUS | app"},
{"KernelOnArmWithAnUnknownInstruction", R"(
[   40.209338] app[3200]: unhandled exception: undefined instruction in app[aaaadaa00000+1000]
[   40.210064] pc : 0000aaaadaa00a24
)", "no rank SIGILL | address 0xaaaadaa00a24; likely illegal-instruction"},
{"OldKernelOnArm", R"(
[  308.775514] app[3200]: unhandled level 2 translation fault (11) at 0x00000000, esr 0x92000046
[  308.862138] pc : [<0000000000401230>] lr : [<0000000000401220>] pstate: 80000000
)", "no rank SIGSEGV at 0x0 | address 0x401230; likely null-dereference"},

{"GdbWithAForeignFree", R"(
Thread 2 "app" received signal SIGSEGV, Segmentation fault.
#0  0x00007f0000011fd9 in _int_free () from /x/libmpi.so
#1  0x00007f000001251f in free ()
   from /x/libmpi.so
#2  0x00007f000011e30a in pthread_create@@GLIBC_2.2.5 () from /x/libpthread.so.0
#3  std::thread::thread<Task, int> (this=0x7ffc00000010, f=...)
    at /x/include/c++/thread:130
)", "no rank SIGSEGV | _int_free() < free() < pthread_create() < std::thread::thread<Task, int>():130; likely allocator-mismatch"},

{"GdbUnderMpt", R"(
MPT: Thread 2 (Thread 0x7f0000001700 (LWP 61)):
MPT: #0  0x00007f0000001000 in poll () from /x/libc.so.6
MPT: Thread 1 (Thread 0x7f0000002740 (LWP 60)):
MPT: #0  0x00007f0000002000 in waitpid () from /x/libpthread.so.0
MPT: #1  0x00007f0000003000 in on_signal (sig=8, info=0x7ffc00000000) at sig.c:30
MPT: #2  <signal handler called>
MPT: #3  0x0000000000401136 in ?? ()
MPT: #4  0x0000000000401200 in main () at app.c:7
)", "no rank SIGFPE | address 0x401136 < main():7 | poll(); likely arithmetic-error"},

{"GromacsCannotRealloc", R"(
Source file: src/gromacs/utility/smalloc.cpp (line 100)
MPI rank:    1 (out of 4)

Fatal error:
Not enough memory. Failed to realloc 200000 bytes for grid, grid=1234
)", "rank 1 | src/gromacs/utility/smalloc.cpp:100; possible allocator-defect"},

{"ALargeReallocPointsAtALimit", R"(
Fatal error:
Not enough memory. Failed to realloc 90000000000 bytes for grid, grid=1234
)", "no rank; likely memory-limit"},

{"OlderPmix", R"(
[n1.example.org:00100] PMIX ERROR: OUT-OF-RESOURCE in file gds_dstore.c at line 1000
)", "no rank; likely scratch-full"},

{"AnMpichHandleInOpenMpi", R"(
[n1:31000:0:31000] Caught signal 11 (Segmentation fault: address not mapped to object at address 0x440000e8)
 0 0x0000000000042520 __sigaction()  ???:0
 1 0x000000000006ce20 PMPI_Comm_rank()  ???:0
)", "no rank pid 31000 on n1 SIGSEGV at 0x440000e8 in MPI_Comm_rank | PMPI_Comm_rank(); likely mpi-abi-mismatch"},

{"ADevicePointerInMpi", R"(
Using CUDA device 0
[n1:00010] Read -1, expected 4000000, errno = 14
[n1:00010] Signal: Segmentation fault (11)
[n1:00010] Signal code: Invalid permissions (2)
[n1:00010] Failing at address: 0x7f3000000000
[n1:00010] [ 0] /x/libc.so.6(+0x3c050)[0x7f000003c050]
[n1:00010] [ 1] /x/libc.so.6(+0x152adb)[0x7f0000152adb]
[n1:00010] [ 2] /x/libmpi.so.40(PMPI_Send+0x10)[0x7f0000300010]
)", "no rank pid 10 on n1 SIGSEGV at 0x7f3000000000 in MPI_Send | libc.so.6+0x152adb < PMPI_Send(); likely cuda-device-pointer-on-host"},

{"AGpusMemoryIsNotTheNodes", R"(
Traceback (most recent call last):
  File "/x/train.py", line 3, in step
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
)", "no rank | step():3; likely gpu-error"},

{"OneRankThatCountsIsNoLauncherMismatch", R"(
rank 0 of 1: step 1
rank 0 of 1: step 2
)", ""},
};
// clang-format on

// NOLINTNEXTLINE(misc-unused-*): GoogleTest finds it
std::ostream& operator<<(std::ostream& out, const Case& sample) { return out << sample.name; }

class HandWrittenLog : public testing::TestWithParam<Case> {};

TEST_P(HandWrittenLog, IsRead) {
  const Diagnosis job = job_of(GetParam().log);
  EXPECT_EQ(summary_of(job), GetParam().expected);
  if (job.processes.empty()) return;
  for (const auto render :
       {render_why, render_verdict, render_ranks, render_threads, render_alloc, render_cuda}) {
    const std::string text = render(job, {});
    EXPECT_FALSE(text.empty());
    for (const char* unknown : {"pid 0", "rocess 0", "hread 0", "address 0x0"})
      EXPECT_EQ(text.find(unknown), std::string::npos) << text;
  }
  EXPECT_NE(render_html(job).find("from a job log"), std::string::npos);
}

TEST_P(HandWrittenLog, IsReadAlikeWhenPasted) {
  for (const auto& [form, log] : test::pasted_forms(GetParam().log))
    EXPECT_EQ(summary_of(job_of(log)), GetParam().expected) << form << ":\n" << log;
}

INSTANTIATE_TEST_SUITE_P(Logs, HandWrittenLog, testing::ValuesIn(kCases),
                         [](const auto& each) { return each.param.name; });

TEST(KernelLine, DoesNotClearTheAllocatorOfAFaultInTheCLibrary) {
  for (const char* line : {"app[32]: segfault at 10 ip 00007f0000001139 sp 00007ffd00002000 error "
                           "6 in libc.so.6[7f0000001000+1000]\n",
                           "app[32]: unhandled exception: DABT (lower EL), ESR 0x92000004, level 0 "
                           "translation fault in libc.so.6[ffff8ac90000+18c000]\n"}) {
    const std::string text = render_why(job_of(line), {});
    EXPECT_NE(text.find("Whether an allocator is at fault is unknown"), std::string::npos) << text;
  }
}

std::string repeated(const std::string& text, std::size_t times) {
  std::string result;
  for (std::size_t i = 0; i < times; ++i) result += text;
  return result;
}

TEST(CutLog, ARankWithoutItsStackGoesWithThoseThatFaultedAtTheSameAddress) {
  const auto report = [](int pid, const char* address) {
    return fmt::format(
        "[n1:{0:05}] *** Process received signal ***\n[n1:{0:05}] Signal: Segmentation fault (11)\n"
        "[n1:{0:05}] Failing at address: {1}\n",
        pid, address);
  };
  const std::string whole = report(10, "0x28") +
                            "[n1:00010] [ 0] /lib64/libc.so.6(+0x3c050)[0x7f428aad7050]\n"
                            "[n1:00010] [ 1] ./app(solve+0x13)[0x401300]\n";
  const Diagnosis alike = job_of(whole + report(11, "0x28"));
  ASSERT_EQ(alike.deaths.size(), 1);
  EXPECT_EQ(alike.deaths[0].processes.size(), 2);
  EXPECT_EQ(alike.findings.at(0).id, "null-dereference");
  EXPECT_EQ(job_of(whole + report(11, "0x7f0000001000")).deaths.size(), 2);
}

TEST(LongLog, ARangeOfTasksIsBoundedAndKeepsTheOneThatFailed) {
  const Diagnosis job = job_of(
      "srun: error: n1: tasks 0-3999999: Killed\nsrun: error: n9: task 4000000: Bus error\n");
  EXPECT_LT(job.processes.size(), 10000);
  EXPECT_EQ(job.ranks_of(job.deaths.at(0).processes), std::vector{4000000});
  EXPECT_NE(job.unread.at(0).reason.find("left out"), std::string::npos);
}

TEST(LongLog, TheCrashIsFoundAfterAnyNumberOfCaughtExceptions) {
  const Diagnosis job = job_of(
      repeated(
          "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nOSError: again\n",
          20000) +
      "[n1:00010] Signal: Bus error (7)\n");
  EXPECT_EQ(summary_of(job.processes.at(job.deaths.at(0).processes.at(0))),
            "no rank pid 10 on n1 SIGBUS");
}

TEST(LongLog, TheEndOfAVeryLongLineIsRead) {
  EXPECT_EQ(summary_of(job_of(std::string(3000000, '.') + "[n1:00010] Signal: Bus error (7)")),
            "no rank pid 10 on n1 SIGBUS");
}

TEST(LongLog, AReportIsReadWhereverTheBlocksEnd) {
  const Case& sample = kCases.front();
  for (std::size_t lines = 25000; lines < 26400; lines += 7)
    ASSERT_EQ(summary_of(job_of(repeated("step 1234\n", lines) + sample.log +
                                repeated("step 1234\n", 1000))),
              sample.expected)
        << lines;
}

// Each text that Open MPI's handler hands to write(). Every process has addresses of its own.
std::deque<std::string> writes_of_open_mpi(int pid, const char* libc) {
  const std::string prefix = fmt::format("[n1:{:05}] ", pid);
  std::deque<std::string> writes;
  for (const char* line : {"*** Process received signal ***", "Signal: Segmentation fault (11)"})
    writes.push_back(prefix + line + "\n");
  int index = 0;
  for (const char* frame :
       {"/lib/{1}(+0x3c050)[0x7f{0}ab93c050]\n", "./app(solve+0x10)[0x55{}3aba6300]\n",
        "./app(main+0x20)[0x55{}3aba6556]\n"}) {
    writes.insert(writes.end(), {prefix, fmt::format("[{:2}] ", index++),
                                 fmt::format(fmt::runtime(frame), pid, libc)});
  }
  writes.push_back(prefix + "*** End of error message ***\n");
  return writes;
}

TEST(LogFormats, OpenMpisWritesMayInterleaveInAnyOrder) {
  constexpr std::array kLibcs = {"libc.so.6", "libc-2.17.so", "libpthread.so.0"};
  for (unsigned seed = 0; seed < 600; ++seed) {
    std::mt19937 random(seed);
    const std::size_t count = 2 + seed % 5;
    std::vector<std::deque<std::string>> ranks;
    for (int pid = 21; ranks.size() < count; pid += 11)
      ranks.push_back(writes_of_open_mpi(pid, kLibcs.at(seed % kLibcs.size())));
    std::string log;
    while (!ranks.empty()) {
      auto& writes = ranks[random() % ranks.size()];
      for (auto burst = 1 + random() % 6; burst > 0 && !writes.empty(); --burst, writes.pop_front())
        log += writes.front();
      std::erase(ranks, std::deque<std::string>());
    }
    const Diagnosis job = job_of(log);
    EXPECT_EQ(job.processes.size(), count) << log;
    for (const Snapshot& process : job.processes)
      EXPECT_TRUE(summary_of(process).ends_with("| solve() < main()")) << summary_of(job) << "\n"
                                                                       << log;
  }
}

}  // namespace
}  // namespace mpiwhy
