// The reason that a log gives for a failure, and the order of its failures. Every log in this file
// is written for the tests.
#include <gmock/gmock.h>

#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "report/report.h"
#include "unit/logged_job.h"

namespace mpiwhy {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// "likely gpu-error 3; hazard memory-leak"
std::string findings_in(const Diagnosis& job) {
  std::vector<std::string> parts;
  for (const Finding& each : job.findings) {
    const std::vector<int> ranks = job.ranks_to_blame(each);
    parts.push_back(fmt::format("{} {}{}", each.is_cause() ? name_of(each.certainty) : "hazard",
                                each.id, ranks.empty() ? "" : " " + RankSet::of(ranks).text()));
  }
  return join(parts, "; ");
}

std::string words_of(const Diagnosis& job) {
  const Finding& first = job.findings.at(0);
  return fmt::format("{}\n{}\n{}", first.summary, join(first.evidence, "\n"),
                     join(first.fix, "\n"));
}

std::string steps(int count) {
  std::string text;
  for (int step = 0; step < count; ++step) text += fmt::format("step {} residual 1.5e-3\n", step);
  return text;
}

std::string repeated(std::string_view lines, int count) {
  std::string text;
  for (int copy = 0; copy < count; ++copy) text += lines;
  return text;
}

struct ErrorCase {
  const char* name;
  std::string log;
  const char* findings;
  std::vector<const char*> words;   // that the first finding has
  std::vector<const char*> absent;  // and that it has not
};

const std::string kHelpRule = std::string(74, '-') + "\n";
const std::string kAbortOf2 = "application called MPI_Abort(MPI_COMM_WORLD, 1) - process 2\n";

const std::string kTimeLimit =
    "slurmstepd: error: *** JOB 4 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO TIME LIMIT ***\n";
const std::string kDuringHandling =
    "\nDuring handling of the above exception, another exception occurred:\n\n";

std::string traceback_of(std::string_view exception) {
  return fmt::format("Traceback (most recent call last):\n  File \"fit.py\", line 4, in load\n{}\n",
                     exception);
}

std::string timeout_of(int rank, int sequence = 9) {
  return fmt::format(
      "[rank{0}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:600] [Rank {0}] Watchdog caught collective "
      "operation timeout: WorkNCCL(SeqNum={1}, OpType=BROADCAST) ran for 60001 milliseconds\n",
      rank, sequence);
}

// clang-format off
const std::vector<ErrorCase> kErrorCases = {
// The program's own errors
{"AnErrorInWordsThatNoPhraseKnows", steps(3) + "ERROR: the tide table ends in 1999 (tides.c:40)\n" + kAbortOf2,
 "likely rank-died 2", {"the tide table ends in 1999", "tides.c:40"}},
{"TheLastLineBeforeAnAbort", steps(3) + "cannot interpolate the wind\n" + kAbortOf2,
 "likely rank-died 2", {"cannot interpolate the wind"}, {"unrelated"}},
{"NoReasonIsRecognized", "reading the coast\nsmoothing it\n" + kAbortOf2,
 "likely rank-died 2", {"no reason was recognized", "| smoothing it"}},
{"AnErrorLongBeforeIsNoReason", "ERROR: no colour map\n" + steps(60) + kAbortOf2,
 "likely rank-died 2", {"no reason was recognized"}, {"colour map"}},
{"AFatalMessageWithNoEnding", steps(2) + "FATAL: the ice is thicker than the sea is deep\n",
 "likely program-error", {"the ice is thicker"}},
{"AMessageUnderAHeading", " %%%%%%%%%%%%\n Error in routine mixer (3):\n too few bands\n %%%%%%%%%%%%\n",
 "likely program-error", {"Error in routine mixer (3): too few bands"}},
{"AMessageInABox", R"(
 *****************************************
 *   ___     The cell has no volume, and *
 *  /   \    cannot be used.             *
 * [ABORT]                               *
 * / \                         cell.F:31 *
 *****************************************
)" + kAbortOf2, "likely rank-died 2", {"The cell has no volume, and cannot be used.", "cell.F:31"}},
{"EachRankHasItsOwnLastLines", "4: ERROR: negative depth\n" + steps(1) + "5: step 7\nsrun: error: n3: task 4: Exited with exit code 1\n",
 "likely rank-died 4", {"negative depth", "n3"}},
{"ALabelNeedsNoSpace", "31:forrtl: severe (24): end-of-file during read, unit 9\n",
 "likely program-error 31", {"end-of-file during read"}},
{"FortransCheckIsNoExitOfTheProgram", "At line 8 of file mesh.f90\nFortran runtime error: End of file\n"
 "srun: error: n1: task 1: Exited with exit code 2\n", "likely program-error 1", {"End of file", "mesh.f90:8"}},
{"ErrorStopIsAnExit", "ERROR STOP no mesh\nsrun: error: n1: task 1: Exited with exit code 1\n",
 "likely rank-died 1", {"no mesh"}},
{"PetscNamesTheUsersLineAndTheHost", R"(
[2]PETSC ERROR: --------------------- Error Message ---------------------
[2]PETSC ERROR: Nonconforming object sizes
[2]PETSC ERROR: Mat has 4 rows, Vec has 5
[2]PETSC ERROR: See https://petsc.org/release/faq/ for trouble shooting.
[2]PETSC ERROR: ./beam on a opt named n8 by ann Mon Mar  2 10:00:00 2026
[2]PETSC ERROR: #1 MatMult() at /sw/petsc/src/mat/interface/matrix.c:20
[2]PETSC ERROR: #2 main() at beam.c:61
)", "likely program-error 2", {"Mat has 4 rows", "beam.c:61", "n8"}, {"trouble shooting"}},
{"PetscsSourcesMayHaveRelativePaths", R"(
[0]PETSC ERROR: --------------------- Error Message ---------------------
[0]PETSC ERROR: Null argument
[0]PETSC ERROR: See https://petsc.org/release/faq/ for trouble shooting.
[0]PETSC ERROR: #1 VecScale_Seq() at ./src/vec/vec/impls/seq/bvec1.c:9
[0]PETSC ERROR: #2 VecScale() at ./src/vec/vec/interface/rvector.c:20
[0]PETSC ERROR: #3 damp() at src/beam.c:12
)", "likely program-error 0", {"damp() (beam.c:12)", "had called VecScale()"}},
{"AChecksPlaceBeforeAnAbort", steps(2) + "src/ice.c:melt():31: The floe is warmer than the sea\njob.sh: line 3: 77 Aborted ./sea\n",
 "likely program-error", {"warmer than the sea", "ice.c:31"}},
{"APlaceAloneIsNoError", steps(2) + "src/ice.c:31: melting the floes\n", ""},
{"ALauncherInsideALauncher", "Open MPI does not support recursive calls of mpirun\n=>> PBS: job killed: walltime 70 exceeded limit 60\n",
 "likely launch-failure", {"recursive calls"}},
{"TheLineOfTheInputIsKept", "ERROR: Illegal fix command (src/fix.cpp:9)\nLast command: fix 2 all nve 0.5\n" + kAbortOf2,
 "likely rank-died 2", {"fix 2 all nve 0.5"}},
{"AHeadingInCapitals", "GRID ORDER ERROR\nCell 4 comes after cell 9.\n" + kAbortOf2,
 "likely rank-died 2", {"Cell 4 comes after cell 9."}, {"unrelated"}},
{"AnExceptionInADestructorIsNoReason", "Traceback (most recent call last):\n  File \"fit.py\", line 4, in save\n"
 "  File \"io/files.pyx\", line 8, in io.files.write\nKeyError: 'x'\nTraceback (most recent call last):\n"
 "  File \"io/files.pyx\", line 2, in io.files.File.__dealloc__\nOSError: still open\n" + kAbortOf2,
 "likely rank-died 2", {"KeyError", "fit.py:4", "had called io.files.write()"}, {"still open"}},
{"AChainOfExceptionsShowsItsStart", traceback_of("OSError: no tide table") + kDuringHandling + traceback_of("KeyError: 'tides'") +
 kDuringHandling + traceback_of("RuntimeError: setup failed") + kAbortOf2,
 "likely rank-died 2", {"setup failed", "began with \"OSError: no tide table\""}},
{"AProgressBarIsNoException", "Traceback (most recent call last):\n  File \"fit.py\", line 4, in load\nMap:   0%|   | 0/9\n"
 "fit.py:7: FutureWarning: old\nKeyError: 'x'\n" + kAbortOf2, "likely rank-died 2", {"KeyError"}, {"Map", "Future"}},
{"ALongMessageIsNoProgress", traceback_of("LookupError: no such sea; known are:") + repeated("- a sea with a name\n", 300) +
 "srun: error: n1: task 2: Exited with exit code 1\n", "likely rank-died 2", {"no such sea"}},
{"AnEpilogueIsNoProgress", "ERROR: the tide table is empty\nJobId=7 JobName=sea\n" + repeated("RunTime=00:08:11 TimeLimit=00:10:00\n", 20) +
 repeated("wandb: loss 1.25\nMaxRSS | 12.5M |\n", 20), "likely program-error", {"tide table"}},
{"AWorkersExceptionKeepsItsPlace", traceback_of("TypeError: no index") + "\nThe above exception was the direct cause of the following exception:\n\n"
 "Traceback (most recent call last):\n  File \"main.py\", line 50, in run\nTypeError: no index\n", "likely rank-died", {"fit.py:4"}, {"main.py"}},
{"TorchWrapsAWorkersException", traceback_of("RuntimeError: Caught RuntimeError in replica 0 on device 0.") + "Original " +
 traceback_of("RuntimeError: CUDA out of memory."), "likely gpu-error", {"a GPU ran out of memory"}, {"replica"}},
{"GeneratedPythonIsNotTheUsers", "Traceback (most recent call last):\n  File \"fit.py\", line 4, in load\n"
 "  File \"<__array_function__ internals>\", line 200, in solve\nLinAlgError: Singular\n", "likely rank-died", {"under load() (fit.py:4)"}},
{"AnErrorRoutineIsNotThePlace", "ERROR: too deep\n#0  0x10 in __util_MOD_model_abort\n\tat /x/util.F90:10\n"
 "#1  0x20 in sink\n\tat /x/sea.F90:47\n" + kAbortOf2, "likely rank-died 2", {"under sink() (sea.F90:47)"}},
{"AnErrorStackOfHdf5", "HDF5-DIAG: Error detected in HDF5 (1.10.8) MPI-process 2:\n"
 "  #000: H5D.c line 1 in H5Dopen2(): unable to open dataset\n    major: Dataset\n    minor: Can't open object\n"
 "  #001: H5Gloc.c line 2 in H5G__find(): object 'salt' doesn't exist\n    major: Symbol table\n    minor: Object not found\n" + kAbortOf2,
 "likely rank-died 2", {"H5Dopen2(): unable to open dataset ... object 'salt' doesn't exist"}, {"unrelated", "minor"}},
{"AnErrorStackOfHdf5NeedsAnEnding", "HDF5-DIAG: Error detected in HDF5 (1.10.8) MPI-process 0:\n"
 "  #000: H5S.c line 1 in H5Sclose(): not a dataspace\n", ""},
{"ARankInTheMessage", "pe=00014 FAIL at line=00245 Forcing.F90 <status=1>\n", "likely program-error 14", {"Forcing.F90:245"}},
{"GfortranNamesTheFile", "At line 9 of file a.f90 (unit = 10, file = 'sea.nml')\nFortran runtime error: End of file\n",
 "likely program-error", {"End of file", "sea.nml"}},
{"AWarningOfIntelFortranHasAStack", "forrtl: warning (406): fort: (1): an array temporary was created\n"
 "Image PC Routine Line Source\nsea 0000000000412345 mix 10 mix.f90\nsea 0000000000412399 MAIN__ 3 sea.f90\n", ""},
{"AnErrorThatIsSmallEnough", kHelpRule + "Result holds: avg error less than 1.0e-13 on all arrays\n" + kHelpRule, ""},
{"AHandlerOfTheProgramsOwn", "Floating point exception!\n" + kTimeLimit + "Processor 9 Exiting: Caught Signal\nReason: Terminated\n",
 "likely arithmetic-error"},
{"WhatFollowsTheTimeLimitIsNoReason", steps(2) + "srun: Job step aborted: Waiting\n" + kTimeLimit + "FATAL: rank 3 was told to stop\n",
 "likely time-limit", {"| step 1 residual"}},
{"AFatalMessageAndThenAHang", steps(2) + "ABNORMAL END: S/R INI_GRID\n" + kTimeLimit, "likely program-error", {"INI_GRID"}},
{"ABufferThatTheKernelRefuses", "[n1][[127,1],3][btl_tcp_frag.c:227:mca_btl_tcp_frag_recv] mca_btl_tcp_frag_recv: readv error (0x7f00, 800)\n"
 "\tBad address(1)\n[n2:19789] pml_ob1_sendreq.c:308 FATAL\n", "likely mpi-error 3", {"Bad address", "n1"}},
{"AnErrorOfMpisOwnIsNotThePrograms", "[n2:19789] pml_ob1_sendreq.c:308 FATAL\n", "possible mpi-error"},
{"AHelpTextThatNoPhraseKnows", kHelpRule + "Open MPI could not make sense of the\nrankfile.\n" + kHelpRule + "Exited with exit code 1.\n",
 "possible mpi-error", {"make sense of the rankfile"}},
{"AnErrorOfHydrasOwn", "[mpiexec@n1] HYDU_parse_hostfile (args.c:319): unable to open host file: hosts\n", "possible launch-failure", {"host file"}},
{"UnderHydraSrunsTasksAreNoRanks", "srun: error: n5: task 8: Out Of Memory\n[mpiexec@n1] main (mpiexec.c:20): error waiting for event\n",
 "likely memory-limit", {"n5"}},
{"APictureIsNoContainer", "ERROR: Could not open image frame_7.png\n" + kAbortOf2, "likely rank-died 2"},
{"ABusyServerIsNoGpu", "ERROR: the licence server is busy or unavailable\n" + kAbortOf2, "likely rank-died 2"},
{"ABusyGpu", "CUDA error: CUDA-capable device(s) is/are busy or unavailable\n" + kAbortOf2, "likely gpu-error 2"},
{"AProgramsOwnTaskIsNoLaunch", "ERROR: task 3 start failed\n" + kAbortOf2, "likely rank-died 2"},
{"AMeshIsNoModule", "ERROR: the mesh cannot be loaded due to a bad header\n" + kAbortOf2, "likely rank-died 2"},
{"AProgramsOwnDriverIsNoNetwork", "ERROR while communicating with the driver code\n" + kAbortOf2, "likely rank-died 2"},
{"AContainerThatDoesNotStart", "slurmstepd: error: pyxis: container start failed with error code: 1\n"
 "srun: error: n1: task 0: Exited with exit code 1\n", "likely launch-failure 0", {"container start failed"}},
{"SrunWaitsForTheOthers", steps(2) + "srun: First task exited 60s ago\nsrun: StepId=4.0 tasks 0-1: running\nsrun: StepId=4.0 task 2: exited\n"
 "slurmstepd: error: *** STEP 4.0 ON n1 CANCELLED AT 2026-03-01T10:00:01 ***\nsrun: error: n1: tasks 0-1: Killed\n", "likely rank-died 2"},
{"AModuleThatDidNotLoad", "Lmod has detected the following error: The following module(s) are unknown: \"fftw\"\n" + steps(20) +
 "./sea: error while loading shared libraries: libfftw3.so.3: cannot open shared object file\n", "likely load-failure", {"are unknown: \"fftw\""}},
{"AScriptsLastCommandIsMissing", "/var/spool/slurm_script: line 9: sea.x: command not found\n", "possible program-error", {"job script"}},
{"AMemoryLimitThatWasOnlyTouched", "slurmstepd: error: Exceeded step memory limit at some point.\n", "hazard memory-limit"},
{"AMemoryLimitAndAKill", "slurmstepd: error: Exceeded step memory limit at some point.\nsrun: error: n1: task 2: Killed\n",
 "likely memory-limit 2"},
{"ASanitizerWithoutASymbolizer", "==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x10\n    #0 0x5512  (/x/sea+0x12ab)\n",
 "likely buffer-overrun", {"that was in sea+0x12ab"}, {"0x12ab()"}},
{"AnErrorAndItsProseAtTheEnd", "Error: Unable to order the graph.\nReason: none\nWhere: here\nVersion: new\nBuilt: today\nBy: hand\n",
 "possible program-error", {"order the graph"}},
{"AnErrorAndThenWork", "Error: Unable to order the graph.\n" + steps(4), ""},
{"AProgramSaysThatItGivesUpAndThenThatItHasFinished", "ERROR: Atoms moving too fast\nERROR: Exiting prematurely\nProgram finished.\n",
 "likely program-error", {"too fast"}},
{"ATerseErrorComesWithTheLinesBefore", "the wave is higher than the sky\nError detected, aborting MPI\n" + kAbortOf2,
 "likely rank-died 2", {"| the wave is higher"}},
{"AFrameWithADiscriminator", "Program received signal SIGFPE: Floating-point exception\n#0  0x7F85AE9CBF90\n#1  0x7F85AE0F64AF\n"
 "#2  0x404A2D in check_ at check.f90:91 (discriminator 13)\n#3  0x470056 in step_ at step.f90:17\n", "likely arithmetic-error", {"check.f90:91"}},
{"AWindowThatCouldNotBeMade", "[n1:10356] *** An error occurred in MPI_Win_create\n[n1:10356] *** MPI_ERR_WIN: invalid window\n",
 "likely mpi-error", {"MPI_Win_create failed"}, {"was given"}},
{"ACrashInMpiInitIsNoPointerOfThePrograms", "[n1:10356] *** Process received signal ***\n[n1:10356] Signal: Segmentation fault (11)\n"
 "[n1:10356] Signal code: Address not mapped (1)\n[n1:10356] Failing at address: 0xffffffff\n[n1:10356] [ 0] /lib/libc.so.6(+0x3c050)[0x7f0000003c050]\n"
 "[n1:10356] [ 1] /lib/libmpi.so.40(MPI_Init+0x10)[0x7f0000103c051]\n[n1:10356] [ 2] ./sea(main+0x10)[0x401001]\n",
 "likely bad-address", {"hello world"}, {"the index"}},
{"AnErrorStackWithoutItsHeading", "Other MPI error, error stack:\nPMPI_Comm_split(521)....: MPI_Comm_split(comm=0xc4000001, color=0, key=0) failed\n"
 "MPIR_Get_contextid(697): Too many communicators (0/4096 free on this process)\n", "likely mpi-error", {"run out of communicators"}},
{"AnErrorStackWhoseHeadingIsBroken", "[n1:mpi_rank_4][MPIDI_CH3_Abort] Fatal error in MPI_Recv:\nOther MPI error, error stack:\n"
 "MPI_Recv(200)....: MPI_Recv(buf=0x6752010, count=1) failed\nhandle_read(13)....: bad header\n", "likely mpi-error 4", {"bad header"}},
{"AWorkflowOnlyRepeatsTheStatus", kAbortOf2 + "[FAIL] run_model # return-code=137\n", "likely rank-died 2", {"no reason was recognized"}},
{"TooManyRequests", "n1.2154Exhausted 1048576 MQ irecv request descriptors\n", "likely mpi-error", {"MPI_Wait"}},
{"PbsNamesItsLimit", "=>> PBS: job killed: vmem 3372163072 exceeded limit 2147483648\n", "likely memory-limit", {"-l vmem="}},
{"RanksTimeOutInDifferentCollectives", timeout_of(0, 9) + timeout_of(1, 12), "likely collective-timeout",
 {"different collectives", "SeqNum=12", "same order"}},
{"AMessageAfterAProgressBar", " 33%|###   | 5/15 [3:03<6:06, 19.11s/it]FATAL: the sea froze\n", "likely program-error", {"\"FATAL: the sea froze"}},
{"AMessageBeforeAProgressBar", "HDF5-DIAG: Error detected in HDF5 (1.10.8) MPI-process 2: 33%|###   | 5/15 [3:03<6:06, 19.11s/it]\n" + kAbortOf2,
 "likely rank-died 2", {"Error detected in HDF5"}, {"5/15"}},
{"AnAssertionOfMpichs", "Assertion failed in file init.c at line 361: count >= 0\n/lib/libmpi.so.12(+0x1b434b4) [0x7f44807434b4]\n"
 "/lib/libmpi.so.12(PMPI_Init_thread+0x158) [0x7f447f205658]\n./sea(main+0x10) [0x401001]\nAbort(1) on node 1: Internal error\n",
 "likely mpi-error 1", {"an assertion of MPI's own failed, in MPI_Init_thread", "count >= 0"}},
{"ADivisionInsideMpi", "forrtl: severe (71): integer divide by zero\nImage PC Routine Line Source\n"
 "libmpi.so.12 00002B6F6C39F02D Unknown Unknown Unknown\nlibmpi.so.12 00002B6F6C2BB6E9 MPI_Bcast Unknown Unknown\n"
 "sea 0000000000412345 share_ 90 share.f90\n", "likely arithmetic-error", {"inside MPI_Bcast"}, {"mod()"}},
{"ATrapInTheMathLibrary", "Program received signal SIGFPE, Arithmetic exception.\n#0  0x0000000000412345 in __libm_log_l9 ()\n"
 "#1  0x0000000000412399 in settle (x=0) at dust.F90:11\n", "likely arithmetic-error", {"math library", "dust.F90:11"}, {"integer"}},
{"AMissingModuleGetsItsOwnAdvice", traceback_of("ModuleNotFoundError: No module named 'tides'"), "likely rank-died", {"Activate the environment"}},
{"AnInterruptIsNoErrorOfThePrograms", traceback_of("KeyboardInterrupt"), "likely rank-died", {"SIGINT from outside", "who sent"}},
{"AChainThatIsCutOff", traceback_of("OSError: no tide table") + kDuringHandling, "likely rank-died", {"no tide table"}},
{"TheLauncherCrashes", "[n1:28345] *** Process received signal ***\n[n1:28345] Signal: Segmentation fault (11)\n[n1:28345] Signal code: Address not mapped (1)\n"
 "[n1:28345] Failing at address: (nil)\njob.sh: line 20: 28345 Segmentation fault      (core dumped) mpirun -np 4 ./sea\n",
 "likely launch-failure", {"the launcher itself"}},
{"AnAdaptersEnospcIsNoFullDisk", "ib_verbs.h:84 UCX ERROR ibv_exp_query_device(mlx5_0) returned 38: No space left on device\n" + steps(3), ""},
{"AFailedAllocationAndThenAFault", "ERROR: out of memory in grid.c at line 5\nsrun: error: n1: task 2: Segmentation fault\n",
 "likely memory-limit 2", {"grid.c"}},
{"ACollectiveTruncates", "[n1:10356] *** An error occurred in MPI_Allreduce\n[n1:10356] *** MPI_ERR_TRUNCATE: message truncated\n",
 "likely mpi-error", {"all ranks are in the same call"}, {"MPI_Probe"}},
{"APredefinedTypeThatMpichDoesNotName", "Abort(1) on node 1 (rank 1 in comm 0): Fatal error in internal_Bcast: Invalid root, error stack:\n"
 "internal_Bcast(1097): MPI_Bcast(buffer=0x7ffd0, count=1, dtype=0x4c000829, -9, comm=0xc4000014) failed\n", "likely mpi-error 1",
 {"a predefined type"}},
{"ACountThatIsSeenToBeValid", "Abort(1) on node 1 (rank 1 in comm 0): Fatal error in PMPI_Isend: Invalid count, error stack:\n"
 "PMPI_Isend(161): MPI_Isend(buf=0x1536, count=133, MPI_CHAR, dest=4, tag=1, MPI_COMM_WORLD, request=0x7ffd) failed\n", "likely mpi-error 1",
 {"MPI_Isend failed"}, {"negative"}},
{"TheFirstTaskToFailIsShown", "srun: error: n9: task 7: Exited with exit code 1\nsrun: error: n1: tasks 0-3: Exited with exit code 1\n",
 "likely rank-died 0-3,7", {"n9: task 7"}, {"n1"}},
{"TheHandlerOfFreeBsdIsNotTheFault", "Program received signal SIGFPE: Floating-point exception\n#0  0x800e1f6db in ???\n"
 "#1  0x800d1de5f in handle_signal\n#2  0x800d1d42e in thr_sighandler\n#3  0x7ffffffff002 in ???\n#4  0x400eaa in mix_\n",
 "likely arithmetic-error", {"SIGFPE in mix_()"}},
{"ValgrindSeesAStaticAllocatorFault", "==7== Invalid read of size 8\n==7==    at 0x93: _int_free (malloc.c:3960)\n==7==    by 0x40: drop (sea.c:34)\n"
 "==7==  Address 0x8 is not stack'd, malloc'd or (recently) free'd\n==7== \n", "likely heap-corruption", {"sea.c:34"}, {"malloc.c"}},
{"AllRanksMayHaveArrived", timeout_of(0) + timeout_of(1), "likely collective-timeout", {"check the transport"}},
{"ALaterRunReachesTheTimeLimit", "srun: error: n1: task 2: Floating point exception\n" + steps(50) + kTimeLimit,
 "likely arithmetic-error 2; likely time-limit"},
{"ABareAssertionShowsItsCondition", "Traceback (most recent call last):\n  File \"fit.py\", line 4, in load\n    assert depth > 0\nAssertionError\n",
 "likely rank-died", {"assert depth > 0"}},
{"ALinkersErrorIsNoLoaders", "ld.lld: error: undefined symbol: main\n", "possible program-error", {"job script"}},
{"ARefusedStepAndThenAnother", "srun: error: Unable to create step for job 1: More processors requested than permitted\n"
 "[n1:10356] *** An error occurred in MPI_Send\n[n1:10356] *** MPI_ERR_RANK: invalid rank\n", "likely mpi-error; likely launch-failure"},
{"MemoryThatCannotBeRegistered", "[n1:10356:0] ib_md.c:329 UCX ERROR ibv_reg_mr(length=8388608) failed: Cannot allocate memory\n" + steps(5) +
 "[n1:10357:0:10357] rndv.c:499 Assertion `status == UCS_OK' failed\n", "likely network-error", {"ulimit -l"}, {"ulimit -v"}},
{"OpenFoamCatchesATrap", steps(2) + "#0  Foam::error::printStack(Foam::Ostream&) at ??:?\n#1  Foam::sigFpe::sigHandler(int) at ??:?\n",
 "likely arithmetic-error"},
{"CrayNamesTheRankOnlyOnTheFirstLine", "Rank 7 [Mon Mar  2 10:00:00 2026] [c1-0c0s1n2] Fatal error in PMPI_Send: Invalid count, error stack:\n"
 "PMPI_Send(10): MPI_Send(buf=0x10, count=-2000000000, MPI_INT, dest=1, tag=0, MPI_COMM_WORLD) failed\n",
 "likely mpi-error 7", {"2294967296"}},
{"AnUncaughtException", "terminate called after throwing an instance of 'std::out_of_range'\n  what():  no such cell\n",
 "likely uncaught-exception", {"std::out_of_range", "no such cell"}},
{"IntelFortranNamesItsTrap", "3: forrtl: error (73): floating divide by zero\n",
 "likely arithmetic-error 3", {"was divided by zero", "floating divide by zero"}},

// Output of jobs that ended well
{"ErrorIsAQuantity", "DIIS error: 1.2e-4\nMax error = 0.003\n0 errors, 2 warnings\nL2 error 4.1e-7\n", ""},
{"TheJobWentOn", "ERROR: no colour map\n" + steps(2), ""},
{"TheJobCompleted", "FATAL: server 2 is down\nRun completed successfully\n", ""},
{"AFallBack", "ERROR: cannot open the cache, continuing without it\n", ""},
{"AnOptionalPlugin", "n1:10:11 [0] NCCL INFO libnccl-net.so: cannot open shared object file\n", ""},
{"AScriptIsEchoed", "#SBATCH -t 5\n+ echo 'FATAL: no input'\n", ""},
{"ACaughtException", "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nOSError: busy\n" + steps(20), ""},
{"AWarningOfOpenMpi", kHelpRule + "WARNING: There was an error initializing an OpenFabrics device.\n"
 "Error: no port is active\n" + kHelpRule, ""},

// The machine
{"AGpuFault", "7: GPUassert: an illegal memory access was encountered flux.cu 90\nsrun: error: g2: task 7: Aborted\n",
 "likely gpu-error 7", {"illegal memory access", "g2"}},
{"TheFirstGpuErrorCounts", "ERROR: cudaMalloc failed with out of memory\nERROR: CUDA error: an illegal memory access was encountered\n",
 "likely gpu-error", {"a GPU ran out of memory"}},
{"TheNodesMemoryIsNoGpus", "Using CUDA device 0\nERROR: out of memory in the mesh reader\n" + kAbortOf2, "likely memory-limit 2"},
{"AnExecutableStack", "Traceback (most recent call last):\n  File \"sea.py\", line 1, in <module>\n"
 "ImportError: libx.so: cannot enable executable stack as shared object requires: Invalid argument\n",
 "likely load-failure", {"--clear-execstack"}},
{"AMissingLibrary", "./sea: error while loading shared libraries: libnetcdf.so.19: cannot open shared object file\n",
 "likely load-failure", {"libnetcdf.so.19"}},
{"StaticTlsIsNoLackOfMemory", "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n"
 "ImportError: libx.so: cannot allocate memory in static TLS block\n", "likely load-failure", {"LD_PRELOAD"}},
{"TooFewSlots", kHelpRule + "There are not enough slots available in the system to satisfy the 9\nslots\n" + kHelpRule,
 "likely launch-failure", {"satisfy the 9 slots"}},
{"MpiCannotStart", "Abort(1) on node 0 (rank 0 in comm 0): Fatal error in PMPI_Init: Other MPI error, error stack:\n"
 "open_fabric(12)....: OFI fi_getinfo() failed\n", "likely launch-failure 0", {"fi_getinfo"}},
{"AMistakeInACallIsNoNetworkError", "Abort(1) on node 1 (rank 1 in comm 0): Fatal error in PMPI_Recv: Message truncated, error stack:\n"
 "MPIDI_OFI_handle_cq_error(10): OFI poll failed\n", "likely mpi-error 1"},
{"TheNetworkIsBehindAVagueMpiError", "[n4:00321:0:321] ib_mlx5_log.c:1 Transport retry count exceeded on mlx5_0:1\n"
 "[n4:00321] *** An error occurred in MPI_Wait\n[n4:00321] *** reported by process [7,5]\n"
 "[n4:00321] *** MPI_ERR_OTHER: known error not in list\n", "likely network-error 5", {"retry count", "n4"}},
{"AFatalErrorOfUcxComesBeforeItsCrash", "[n4:321:0:321]   rndv.c:14 Fatal: failed to unpack rendezvous remote key received from n5\n"
 "mpirun noticed that process rank 5 with PID 321 on node n4 exited on signal 11 (Segmentation fault).\n",
 "likely network-error 5", {"failed to unpack"}},
{"ADownloadIsNotTheJobsNetwork", "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n"
 "urllib.error.URLError: connect: Network is unreachable\n", "likely rank-died"},
{"ALostNode", "srun: error: Node failure on n12\nslurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO NODE FAILURE ***\n",
 "likely node-failure", {"--exclude=n12"}},
{"ALostDaemon", kHelpRule + "PRTE has lost communication with a remote daemon.\nHNP daemon : [a@0,0] on node n1\nRemote daemon: [a@0,1] on node n6\n",
 "likely node-failure", {"without n6,"}, {"--exclude"}},
{"ATimeLimitOfPbs", steps(2) + "=>> PBS: job killed: walltime 70 exceeded limit 60\n", "likely time-limit", {"-l walltime"}, {"--time"}},
{"ACancellationIsNoTimeLimit", "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.\n"
 "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T10:00:01 ***\n", ""},
{"AnotherLimitOfLsf", "TERM_PROCESSLIMIT: job killed after reaching LSF process limit.\nExited with exit code 130.\n",
 "likely scheduler-limit", {"process limit"}},
{"AMemoryLimitOfLsf", "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.\n", "likely memory-limit", {"bsub -M"}, {"sacct", "--mem"}},

// Root, symptom and clean-up
{"AnErrorComesBeforeTheTimeLimit", "FATAL: the grid is folded\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO TIME LIMIT ***\n",
 "likely program-error", {"the grid is folded"}},
{"ACrashAfterTheTimeLimitFollowsFromIt", "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-01T10:00:01 DUE TO TIME LIMIT ***\n"
 "[n1:00010] Signal: Segmentation fault (11)\n[n1:00010] Failing at address: 0x8\n", "likely time-limit"},
{"AnErrorComesBeforeSigkill", "ENDRUN: salt is not conserved\n=   RANK 0 PID 50 RUNNING AT n1\n=   KILLED BY SIGNAL: 9 (Killed)\n",
 "likely program-error", {"salt is not conserved"}},
{"ALostNodeComesBeforeTheNetwork", "[n4:321:0:321] ib.c:1 Transport retry count exceeded on mlx5_0:1\nsrun: error: Node failure on n5\n",
 "likely node-failure", {"n5"}},
{"AKilledRankComesBeforeThoseThatLostIt", R"(
[rank0]: Traceback (most recent call last):
[rank0]:   File "/x/fit.py", line 9, in step
[rank0]: RuntimeError: Connection closed by peer [10.0.0.2]:400
Traceback (most recent call last):
  File "/env/torch/distributed/launcher/api.py", line 2, in launch_agent
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
Root Cause (first observed failure):
  host      : g7
  rank      : 3 (local_rank: 1)
  exitcode  : -9 (pid: 88)
)", "likely rank-died 3", {"exitcode : -9", "g7", "ran out of memory"}, {"ChildFailedError", "sacct"}},
{"ALostPeerAloneBlamesNobody", "2: ERROR: Connection reset by peer\n", "possible network-error"},
{"TheRankThatDidNotTimeOutIsToBlame", "world_size=4\n" + timeout_of(0) + timeout_of(2) + timeout_of(3), "likely collective-timeout 1"},
{"NoRankIsMadeUpForATimeout", timeout_of(0) + timeout_of(1) + timeout_of(2), "likely collective-timeout"},
{"ACutLogBlamesNobodyForATimeout", "world_size=8\n" + timeout_of(0) + timeout_of(2), "likely collective-timeout"},
{"TimeoutsInDifferentCollectivesBlameNobody", "world_size=4\n" + timeout_of(0) + timeout_of(2) + timeout_of(3, 10), "likely collective-timeout"},
{"HorovodNamesTheMissingRanks", "[1,0]<stderr>:[W horovod/operations.cc:5] bias [missing ranks: 2, 5]\n", "likely collective-timeout 2,5"},
{"AnExceptionComesBeforeATimeout", "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"/x/fit.py\", line 9, in step\n"
 "[rank1]: KeyError: 'label'\n" + timeout_of(0), "likely rank-died 1", {"KeyError", "fit.py:9"}},
{"CraysMpiAbortEndsInSigabrt", "FATAL from PE 2: no restart file\n" + kAbortOf2 + "srun: error: n1: task 2: Aborted\n",
 "likely rank-died 2", {"no restart file"}},
{"AnEarlierLoadErrorIsNoCause", "dlopen failed: libplot.so: cannot open shared object file\n" + steps(6) + kAbortOf2,
 "likely rank-died 2", {"may be unrelated"}},
{"UnderTorchrunSrunsTasksAreNoRanks", "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'x'\n"
 "E0101 api.py:8] failed (exitcode: 1) local_rank: 2 (pid: 40) of binary: python\nsrun: error: g2: task 1: Exited with exit code 1\n",
 "likely rank-died", {"KeyError"}},
{"HpeMpt", "MPT ERROR: Rank 6(g:6) is aborting with error code 3.\n\tProcess ID: 70, Host: r1n2, Program: /x/sea\n",
 "likely rank-died 6", {"error code 3", "r1n2"}},
{"Flux", "9.1s: job.exception type=exec severity=0 sea: rank 4 on host f3 exited and exit-timeout=30s has expired\n",
 "likely rank-died 4", {"f3"}},

// Checkers. tests/end_to_end/checker_logs_test.cpp has their real output.
{"ValgrindsNoiseInsideMpi", "==7== Conditional jump or move depends on uninitialised value(s)\n"
 "==7==    at 0x10: opal_pack (in /lib/libopen-pal.so.40)\n==7== \n", ""},
{"ALabelWithTwoPidsIsATestsNumber", "84: ==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x10\n"
 "84: ==8==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x20\n", "likely buffer-overrun"},
{"ALeakIsNotWhyARankAborted", "==7== 16 bytes in 1 blocks are definitely lost in loss record 1 of 1\n"
 "==7==    at 0x10: malloc (vg_replace_malloc.c:1)\n==7==    by 0x20: main (sea.c:4)\n==7== \n" + kAbortOf2,
 "likely rank-died 2; hazard memory-leak"},
};
// clang-format on

// NOLINTNEXTLINE(misc-unused-*): GoogleTest finds it
std::ostream& operator<<(std::ostream& out, const ErrorCase& sample) { return out << sample.name; }

class ErrorInLog : public testing::TestWithParam<ErrorCase> {};

TEST_P(ErrorInLog, GetsItsFinding) {
  const ErrorCase& sample = GetParam();
  const Diagnosis job = diagnose(logged_job(sample.log));
  ASSERT_EQ(findings_in(job), sample.findings);
  for (const char* words : sample.words) EXPECT_THAT(words_of(job), HasSubstr(words));
  for (const char* words : sample.absent) EXPECT_THAT(words_of(job), Not(HasSubstr(words)));
}

INSTANTIATE_TEST_SUITE_P(Logs, ErrorInLog, testing::ValuesIn(kErrorCases),
                         [](const auto& each) { return each.param.name; });

TEST(ErrorInLongLog, IsFoundFarFromBothEnds) {
  std::string after;
  for (int line = 0; line < 5000; ++line) after += fmt::format("#{} 0x10 in ???\n", line % 20);
  const Diagnosis job = diagnose(logged_job(steps(9000) + "ERROR: no tides\n" + kAbortOf2 + after));
  EXPECT_THAT(words_of(job), HasSubstr("no tides"));
}

TEST(ErrorInReport, IsQuotedOnce) {
  const std::string text = render_why(diagnose(logged_job("ERROR: no tides\n" + kAbortOf2)), {});
  ASSERT_THAT(text, HasSubstr("no tides"));
  EXPECT_EQ(text.find("no tides"), text.rfind("no tides"));
}

TEST(MpiErrorInLog, HasAllItsLines) {
  const Job job = logged_job(
      "1: Abort(5) on node 1 (rank 1 in comm 0): Fatal error in internal_Send: Invalid tag, error "
      "stack:\n"
      "0: step 3\n1: internal_Send(9): MPI_Send(tag=-4) failed\n1: check_tag(2)....: Invalid tag, "
      "value is -4\n");
  const MpiError& error = *job.processes.at(0).mpi_error;
  EXPECT_EQ(error.call, "MPI_Send");
  EXPECT_EQ(
      error.message,
      "Fatal error in internal_Send: Invalid tag, error stack:\n"
      "internal_Send(9): MPI_Send(tag=-4) failed\ncheck_tag(2)....: Invalid tag, value is -4");
}

TEST(MpiErrorInLog, HasItsClassAndPhase) {
  const auto error_in = [](const std::string& log) {
    return *logged_job(log).processes.at(0).mpi_error;
  };
  EXPECT_EQ(error_in("*** An error occurred in MPI_Recv\n*** MPI_ERR_TRUNCATE: message truncated\n")
                .error_class,
            "MPI_ERR_TRUNCATE");
  EXPECT_EQ(
      error_in("*** The MPI_Send() function was called after MPI_FINALIZE was invoked.\n").phase,
      MpiError::Phase::kAfterFinalize);
}

Snapshot dead_rank(int rank, Exit exit, const std::string& output) {
  Snapshot process{.pid = 100 + rank, .rank = rank, .host = "n1"};
  process.exit = exit;
  add_last_words(process, output);
  return process;
}

const Exit kAborted{.kind = Exit::Kind::kAbort, .code = 1};
const Exit kExited{.kind = Exit::Kind::kStatus, .code = 1, .was_in_mpi = true};

TEST(LastWords, AnErrorIsQuoted) {
  const Diagnosis job =
      diagnose({.processes = {dead_rank(1, kAborted, steps(5) + "cannot open coast.nc\n")}});
  EXPECT_EQ(findings_in(job), "proved rank-died 1");
  EXPECT_THAT(words_of(job), HasSubstr("it said \"cannot open coast.nc\""));
}

TEST(LastWords, ProgressIsNoError) {
  const Snapshot process = dead_rank(1, kExited, steps(9));
  EXPECT_TRUE(process.was_read());
  EXPECT_FALSE(process.log->error);
  EXPECT_THAT(words_of(diagnose({.processes = {process}})),
              AllOf(HasSubstr("no reason was recognized"), HasSubstr("| step 8")));
}

TEST(LastWords, WhatWasReadIsKept) {
  Snapshot process{.pid = 7, .rank = 1};
  process.exit = kAborted;
  process.mpi_error = MpiError{.call = "MPI_Sendrecv"};
  add_last_words(process,
                 "*** An error occurred in MPI_Recv\n*** MPI_ERR_TRUNCATE: message truncated\n");
  EXPECT_EQ(process.mpi_error->call, "MPI_Sendrecv");
  EXPECT_THAT(process.mpi_error->message, HasSubstr("message truncated"));
  EXPECT_THAT(render_why(diagnose({.processes = {process}}), {}),
              AllOf(HasSubstr("failed in MPI_Sendrecv"), Not(HasSubstr("called MPI_Abort"))));
}

TEST(LastWords, AStartThatFailsWithoutWordsIsAFailedLaunch) {
  Snapshot rank = dead_rank(0, kExited, "");
  rank.mpi_error = MpiError{.call = "MPI_Init"};
  EXPECT_EQ(findings_in(diagnose({.processes = {rank}})), "proved launch-failure 0");
}

TEST(LastWords, ASanitizersReportNamesTheCause) {
  const Diagnosis job =
      diagnose({.processes = {dead_rank(0, kExited,
                                        "==9==ERROR: AddressSanitizer: heap-use-after-free on "
                                        "address 0x10 at pc 0x20 bp 0x1 sp 0x2\n"
                                        "    #0 0x20 in mix /x/sea.c:12\nfreed by thread T0 "
                                        "here:\n    #0 0x30 in __interceptor_free\n"
                                        "    #1 0x40 in drop /x/sea.c:5\n")}});
  EXPECT_EQ(findings_in(job), "likely use-after-free 0");
  EXPECT_THAT(words_of(job),
              AllOf(HasSubstr("mix() (sea.c:12)"), HasSubstr("freed in drop() (sea.c:5)")));
}

TEST(ReadDeaths, TheEarliestLeadsUnlessItOnlyLostItsPeer) {
  const auto first_of = [](const std::string& output_of_earlier) {
    Exit earlier = kAborted;
    Exit later{.kind = Exit::Kind::kUnseen, .time = 20};
    earlier.time = 10;
    const Diagnosis job = diagnose(
        {.processes = {dead_rank(0, later, ""), dead_rank(1, earlier, output_of_earlier)}});
    return job.ranks_of(job.deaths.at(0).processes);
  };
  EXPECT_EQ(first_of("ERROR: no tides\n"), std::vector{1});
  EXPECT_EQ(first_of("ERROR: Connection closed by peer\n"), std::vector{0});
}

TEST(ReadDeaths, AnExitAfterFinalizeHasItsReason) {
  const Exit exit{.kind = Exit::Kind::kStatus, .code = 3, .was_after_mpi = true};
  const Diagnosis job =
      diagnose({.processes = {dead_rank(2, exit, "Error: the check sum differs\n")}});
  EXPECT_EQ(findings_in(job), "proved rank-died 2");
  EXPECT_THAT(words_of(job),
              AllOf(HasSubstr("reported an error, and exited"), HasSubstr("check sum differs")));
}

TEST(EndOfFailedJob, AlwaysGivesAReport) {
  const auto report_on = [](const std::string& output) {
    ImageStore images("", {});
    LogReader reader(images);
    reader.read_end_of_failed_job(output, "the launcher's output");
    return render_why(diagnose({.processes = reader.finish().processes}), {});
  };
  EXPECT_THAT(report_on("ssh: Could not resolve hostname n9: Name or service not known\n"),
              HasSubstr("[launch-failure]"));
  EXPECT_THAT(report_on("the queue is closed today\n"),
              AllOf(HasSubstr("No reason was recognized"), HasSubstr("the queue is closed today")));
  EXPECT_THAT(report_on(""), HasSubstr("No reason was recognized"));
}

}  // namespace
}  // namespace mpiwhy
