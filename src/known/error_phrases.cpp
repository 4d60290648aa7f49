#include "known/error_phrases.h"

#include <array>

namespace mpiwhy {

std::span<const ErrorPhrase> error_phrases() {
  using enum ErrorTopic;
  using enum ErrorStrength;
  // clang-format off
  static constexpr auto kPhrases = std::to_array<ErrorPhrase>({
    // Optional plug-ins, probes and fall-backs, which healthy jobs complain of.
    {kHarmless, kNone, R"(NCCL INFO|\(ignored\)|cannot be preloaded|mca_base_component_repository_open|component_find: unable)"},
    {kHarmless, kNone, R"(Could not (?:load dynamic library|dlopen|find TensorRT)|Unable to register cu\w+ factory|failed call to cuInit)"},
    {kHarmless, kNone, R"(error initializing an OpenFabrics device|No OpenFabrics connection schemes|No preset parameters were found)"},
    {kHarmless, kNone, R"(unable to find any relevant network interfaces|at least non-excluded one OpenFabrics|configured to only\b)"},
    {kHarmless, kNone, R"(A process has executed an operation involving a call|initializing MVAPICH2 ptmalloc|hwloc.* (?:received|encountered))"},
    {kHarmless, kNone, R"(not a git repository|no version information available|Invalid MIT-MAGIC|No protocol specified|Authorization required)"},
    {kHarmless, kNone, R"(Failed to get \w+ \(unit \d+\) cpu set|Read -1, expected|error importing function definition|tput: |stty: |ttyname)"},
    {kHarmless, kNone, R"(floating-point exceptions are signalling|ieee_\w+ is signaling|Unable to unlink domain socket|couldn't chdir to)"},
    {kHarmless, kNone, R"(socket cannot be initialized|Address family not supported|_is_a_lwp|Unable to create TMPDIR|Setting TMPDIR to)"},

    // What befalls the whole job.
    {kTimeLimit, kFatal, R"(DUE TO TIME LIMIT|job killed: (?:walltime|cput)|TERM_(?:RUN|CPU)LIMIT|exceeded hard wallclock time|enforced h_rt)"},
    {kTimeLimit, kFatal, R"(exception.* type=timeout|resource allocation expired|time limit for job execution has been|APPLICATION TIMED OUT)"},
    {kTimeLimit, kFatal, R"(has exceeded its time limit and|job ending due to (?:application )?timeout|Timelimit expired)"},
    {kSchedulerLimit, kFatal, R"(TERM_(?:THREADLIMIT|PROCESSLIMIT|SWAP|LOAD|WINDOW|DEADLINE)\b|job killed: (?:ncpus|file|nodect) .*exceeded limit)"},
    {kNodeFailure, kFatal, R"(Node failure on|DUE TO NODE FAILURE|NODE_FAIL\b|type=node-failure|node failure on \S+|lost contact with job shell)"},
    {kNodeFailure, kFatal, R"(Received node (?:failed|event ec_node)|job killed: node \d+|requested job (?:die|terminate), 'EOF')"},
    {kPreempted, kFatal, R"(DUE TO (?:PREEMPTION|JOB REQUEUE)|TERM_(?:PREEMPT|OWNER|ADMIN|FORCE_\w+|REQUEUE_\w+|CHKPNT|EXTERNAL_SIGNAL|BUCKET_KILL)\b|exception type=cancel)"},
    {kLostDaemon, kFatal, R"(has lost communication with (?:a|its) (?:remote )?daemon|ping failed on \S+ No reply from)"},

    // A launch that fails.
    {kTooFewSlots, kFatal, R"(not enough slots available|All nodes which are allocated for this job are already filled)"},
    {kTooFewSlots, kFatal, R"(More processors requested than permitted|would result in binding more|requested more processes than the ppr)"},
    {kTooFewSlots, kFatal, R"(A request was made to bind to that would|claim exceeds reservation|Not enough hosts|rmaps-base:alloc-error|we found no available cpus|A request for multiple cpus-per-proc)"},
    {kNotExecutable, kFatal, R"(execvp error|execve\(\):|unable to (?:launch|find) the specified (?:application|executable)|could not (?:access|find) (?:or execute )?an executable)"},
    {kFileSystem, kError, R"((?:: line \d+: \S+|bad interpreter): (?:Input/output error|Stale file handle))"},
    {kNotExecutable, kError, R"(Exec format error|cannot execute binary file|bad interpreter|\b(?:mpirun|mpiexec|srun|jsrun|aprun|torchrun): (?:command )?not found)"},
    {kRefusedRequest, kFatal, R"(Unable to (?:create (?:job )?step|allocate resources|confirm allocation)|Batch job submission failed|^srun: fatal:|attempt to run as root|does not support recursive calls of)"},
    {kRefusedRequest, kFatal, R"((?:mpirun|mpiexec|prterun)\S*:? (?:Error: )?(?:unknown option|unrecognized argument)|match_arg .*unrecognized argument)"},
    {kRefusedRequest, kFatal, R"(Invalid MPI (?:plugin name|type)|cannot create mpi context|no allocated resources for the application|unable to open the hostfile)"},
    {kRefusedRequest, kFatal, R"(CPU binding outside of job step|Unable to satisfy cpu bind|requested hosts are not included in the current allocation|parse error in the hostfile)"},
    {kRemoteStart, kError, R"(Host key verification failed|Permission denied \(publickey|ssh: (?:connect to host|Could not resolve))"},
    {kRemoteStart, kError, R"((?:orted|prted|hydra_\w+proxy): (?:(?:command )?not found|error while loading)|(?:ssh|kex)_exchange_identification|Access denied by pam_slurm)"},
    {kRemoteStart, kFatal, R"(unable to reliably start one or more daemons|unable to run (?:bstrap_)?proxy|error setting up the boot?strap proxies)"},
    {kRemoteStart, kFatal, R"(daemon has unexpectedly failed after launch|daemon \(pid \w+\) died unexpectedly|Task launch for .*failed|Application launch failed|does not know how to route a message)"},
    {kRemoteStart, kFatal, R"(plm_rsh_agent.* was set to a path|HYDU_sock_connect.*unable to|unable to connect to server|tm_spawn failed|Couldn't forward RPC launch)"},
    {kRemoteStart, kFatal, R"(A daemon on node \S+ failed|executing task of job \d+ failed|^launch failed on \S+:|unable to locate a usable "\w+" command|^Launch error on \S)"},
    {kTaskStart, kFatal, R"((?:srun|slurmstepd|flux-shell|job\.exception)\b.*task \d+:? (?:launch|start) failed|timeout waiting for task launch|container (?:start|creation) failed|failed to (?:import docker image|create container)|required plugin \S+ \S+ failed)"},
    {kTaskStart, kFatal, R"(enroot-\w+: failed|unable to change (?:wdir to /|to the requested working)|Unable to create (?:job )?container|(?:FATAL|ERROR) *: +(?:While [\w ]+: )?could not open image \S+\.(?:sif|simg|sqsh|img)\b)"},
    {kDescriptors, kFatal, R"(system limit on number of (?:pipes|open files|network connections))"},

    // What launchers and runtimes say as a job ends, whatever the reason.
    {kCleanUp, kFatal, R"(Primary job +terminated normally|detected that one or more processes exited|Job step aborted|Terminating (?:job step|StepId))"},
    {kCleanUp, kFatal, R"(^Exited with (?:exit code|signal)|ChildFailedError|Process(?:Exited|Raised)Exception|FOAM (?:parallel run )?(?:exiting|aborting))"},
    {kCleanUp, kFatal, R"(^(?:Killed|Aborted|Segmentation fault|Bus error|SIGABRT|STOP +-?[1-9]\d*)$|initiated application termination|^Application \d+ exit (?:codes|signals))"},
    {kCleanUp, kFatal, R"(^\W*(?:(?:program |now )?(?:stopping|aborting)(?: (?:the )?(?:run|job|execution|now))?|error exit)\W*$|^job aborted:|caused collective abort)"},
    {kCleanUp, kFatal, R"(CalledProcessError: Command .*(?:python|torchrun|deepspeed|mpirun|mpiexec|srun)|Process completed with exit code [1-9]|see the NWChem manual)"},
    {kCleanUp, kFatal, R"(^\w+_abort$|SIGPIPE detected on fd|Exiting: Caught Signal$|^Reason: Terminated|Shutting down jsmd|^srun: First task exited)"},
    {kCleanUp, kFatal, R"(Exiting prematurely|^\w+-STOPPED$|^Stopping Program from|Will exit with signal|aborted before step completely|noticed that the job aborted)"},
    {kCleanUp, kFatal, R"(^-*executable \S+ finished with status +[1-9]|^Job has terminated with error flag|^Program will stop|^EXITING\.+$|rc=_RC_\w*ERROR)"},
    {kCleanUp, kFatal, R"(^\[FAIL\] .*return-code=|CRITICAL - failed/(?:EXIT|ERR))"},
    {kCleanUp, kNone, R"(\[cli_\d+\]: aborting job|MPI process died\?)"},
    {kInsideMpi, kError, R"(^Sorry! +You were supposed to get help about: +\S*(?:error|fail|not-found|unable))"},
    {kCleanUp, kFatal, R"(^\[mpiexec[^\]]*\].*(?:assert \(!closed\)|callback returned|error waiting for|terminated badly|downstream from host))"},
    {kCleanUp, kNone, R"(^\[(?:mpiexec|proxy|bstrap)[^\]]*\].*(?:assert \(!closed\)|unable to forward|returned error|Sending|Press|write error|unable to (?:send|write)|error (?:sending|writing)|error waiting|Bad file descriptor|pmi_cb|stdoe_cb))"},
    {kLauncher, kFatal, R"(^\[(?:mpiexec|proxy|bstrap)[^\]]*\] \w+ \(\S+:\d+\): .*(?:unable|error|fail|cannot|could not)|internal error has occurred in (?:ORTE|PRTE))"},
    {kCleanUp, kNone, R"(write_line error|system msg for write_line|couldn't start container|Failed to invoke spank|pyxis: (?:printing contents|if the image))"},
    {kCleanUp, kNone, R"(invoking MPI_ABORT causes|may or may not see output|exactly when Open MPI kills|more process(?:es)? ha(?:s|ve) sent help|Set MCA parameter)"},
    {kCleanUp, kNone, R"(MPI_ERRORS_ARE_FATAL|potentially your MPI job|Your MPI job will now abort|disallowed by the MPI standard|Per user-direction|first process to do so)"},
    {kCleanUp, kNone, R"(assert \(!closed\) failed|callback returned error status|error waiting for (?:event|completion)|^\[(?:mpiexec|proxy)[^\]]*\] (?:HYD|main|control_cb|poll_for|wait_prox|Sending|Press))"},
    {kCleanUp, kNone, R"(CLEANING UP REMAINING|IGNORE THE BELOW CLEANUP|typically refers to a problem with your|see the FAQ page|CANCELLED AT|Force Terminated|PMI_Abort|^In: PMI)"},
    {kCleanUp, kNone, R"(elastic[./]\w+[./]\w+|closing signal SIG|Killing subprocess|NO_OTHER_FAILURES|^error_file *:|^traceback *:|^Failures:|\.py FAILED$|^time +: )"},
    {kCleanUp, kNone, R"(driver shutting down|cudaErrorCudartUnloading|destroy_process_group\(\) was not called|leaked semaphore|See Backtrace\.)"},
    {kCleanUp, kNone, R"(Some NCCL operations have failed|taking the entire process down|detected by watchdog at work|last enqueued NCCL work|might be asynchronously reported)"},
    {kCleanUp, kNone, R"(consider passing CUDA_LAUNCH|Compile with .TORCH_USE_CUDA_DSA|^Exception raised from|^Last error:$|^Search for .cudaError|Stack trace of the failed collective)"},
    {kCleanUp, kNone, R"(pmixp_\w+\.c:\d+|_errhandler|^g?make(?:\[\d+\])?: |Errors while running CTest|tests? failed out of|The following tests FAILED|\*\*\*Failed|^Error termination\.?$)"},
    {kCleanUp, kNone, R"(This may have caused other processes|^MPT Version|MPT ERROR: .*aborting job|^MPT: |Backtrace for this error|Could not print backtrace|Routine Calling Stack|^flux-job:)"},
    {kCleanUp, kNone, R"(has exited due to process rank|this process (?:did not call|called) "|the run-time cannot|detect that the abort call|error message you will receive|^aborting job)"},
    {kCleanUp, kNone, R"(MPI_ABORT was invoked|BAD TERMINATION|exiting improperly|^Sorry! +You were supposed to get help|for (?:more|further) (?:information|details)|for trouble ?shooting)"},
    {kCleanUp, kNone, R"(Read file .* for stderr output|^(?:slurmstepd|srun)\S*: error: *$|forrtl: error \((?:78|69)\)|^\W*Abort\(-?\d+\) on node \d+[^:]*:?$)"},

    // The linker, whose words are like the loader's.
    {kJobScript, kError, R"(\bld(?:\.\w+)?: (?:error|cannot find)|undefined reference to|collect2: error|linker command failed|^compilation terminated)"},

    // The loader.
    {kOtherPageSize, kFatal, R"(Unsupported system page size|ELF load command (?:alignment|address/offset) not (?:page-|properly )aligned)"},
    {kStaticTls, kError, R"(cannot allocate memory in static TLS|any more object with static TLS)"},
    {kExecutableStack, kNone, R"(cannot enable executable stack)"},
    {kMissingVersion, kError, R"(version .[\w.]+' not found|version \S+ not defined in file)"},
    {kMissingSymbol, kFatal, R"(symbol lookup error)"},
    {kMissingSymbol, kNone, R"(undefined symbol|Symbol not found)"},
    {kMissingLibrary, kFatal, R"(error while loading shared libraries|dyld\S*: Library not loaded)"},
    {kMissingLibrary, kNone, R"(cannot open shared object file|wrong ELF class|invalid ELF header|cannot load MPI library)"},
    {kMissingModule, kNone, R"(ModuleNotFoundError|ImportError: No module named)"},

    // A rank that waited in vain.
    {kTimeout, kFatal, R"(Watchdog caught collective operation timeout|failed to pass monitoredBarrier|watchdog got stuck)"},
    {kTimeout, kError, R"(missing ranks:|waiting for remainder of ranks|Timed out waiting \d+ms for (?:recv|send) operation|ranks? have been stalled|stalled for longer than)"},
    {kTimeout, kNone, R"(Timed out initializing process group|Timed out after \d+ seconds waiting for clients|NCCL (?:operation )?time(?:d )?out|(?:barrier|collective|allreduce) timed out)"},
    {kTimeout, kNone, R"(timed out for MPI process|wait timeout after \d+ms|Socket Timeout)"},

    // GPUs. The words of CUDA, HIP and Level Zero are specific enough only beside their names.
    {kGpuMemory, kError, R"((?:CUDA|HIP|XPU) out of memory|(?:cuda|hip)Error(?:MemoryAllocation|OutOfMemory)|CUDA_ERROR_OUT_OF_MEMORY|OUT_OF_DEVICE_MEMORY|CU\w+_STATUS_ALLOC_FAILED)"},
    {kGpuMemory, kNone, R"((?:cuda|\bhip|\bgpu|cuMem|\bdevice).*(?:out of memory|(?:failed|unable) to allocate)|out of (?:gpu|device) memory|out of memory.*(?:cuda|\bgpu|\bdevice)|OOM when allocating tensor|allocation on (?:the )?(?:device|gpu) failed)"},
    {kGpuMemory, kNone, R"((?:cupy|torch)\S*OutOfMemoryError|RESOURCE_EXHAUSTED: Out of memory|(?:cuda|hip)Malloc\w*(?:\(\))? failed(?:$|[^:]))"},
    {kGpuAssertion, kError, R"(device-side assert(?:ion)? triggered|cudaErrorAssert|block: \[\d+,\d+,\d+\], thread: \[)"},
    {kGpuFault, kFatal, R"(Memory access fault by GPU|HSA_STATUS_ERROR_(?:MEMORY|EXCEPTION|ILLEGAL)|Segmentation fault from GPU)"},
    {kGpuFault, kError, R"(illegal memory access|(?:cuda|hip)ErrorIllegalAddress|CUDA_ERROR_(?:ILLEGAL_ADDRESS|LAUNCH_FAILED)|unspecified launch failure|Illegal address during kernel|cuda.*misaligned address)"},
    {kGpuHardware, kError, R"(uncorrectable (?:ECC|NVLink) error|ECC_UNCORRECTABLE|has fallen off the bus|GPU is lost|GPU Hang)"},
    {kGpuBuild, kError, R"(no kernel image is available|invalid device function|NoBinaryForGpu|NO_BINARY_FOR_GPU|PTX was compiled with an unsupported|driver version is insufficient|This file was compiled: -)"},
    {kGpuBuild, kNone, R"(NVIDIA driver on your system is too old|Driver/library version mismatch|unsupported display driver|forward compatibility was attempted)"},
    {kGpuUnavailable, kNone, R"(no (?:CUDA|ROCm)-capable device|invalid device ordinal|device\S* (?:is/are|is|are) busy or unavailable|No (?:CUDA|HIP) GPUs are available|Found no NVIDIA driver)"},
    {kGpuUnavailable, kNone, R"((?:cuda|hip)Error(?:NoDevice|InvalidDevice)\b|CUDA_ERROR_NO_DEVICE|Duplicate GPU detected)"},
    {kGpuOther, kError, R"(\bCuda failure|CUDA_ERROR_\w+|\b(?:cuda|hip)Error[a-z]+|CU(?:BLAS|DNN|SOLVER|SPARSE)_STATUS_\w*(?:ERROR|FAILED|NOT_|INVALID)|GPUassert:|unhandled cuda error|HSA_STATUS_ERROR|\bZE Error:|ZE_RESULT_ERROR)"},
    {kGpuOther, kNone, R"(\b(?:CUDA|HIP|cuDNN|cuFFT|cuBLAS|GPU)(?: runtime| driver| API)? (?:error|call)|Accelerator Fatal Error|\b(?:cuda|hip)(?:Mem|Stream|Device|Launch|Free|Event)\w+.* failed)"},

    // Mistakes in the use of MPI, whose messages pass through the start-up and network layers too.
    {kUnknown, kNone, R"(Message truncated|MPI_ERR_TRUNCATE|Truncation error|Too many communicators|Fatal error in \w+_Finalize|MPI_INIT\w* (?:more than once|twice)|initialize MPI more than once)"},

    // A download that fails says nothing of the job's own network.
    {kUnknown, kNone, R"(HTTPS?Connection|urllib|requests\.exceptions|URLError|wandb|huggingface)"},

    // EFAULT in a transport. Open MPI's TCP says "readv error" for that alone, and "failed" otherwise.
    {kBadBuffer, kFatal, R"(mca_btl_tcp_frag_\w+: (?:readv|writev) error \(|(?:ibv_reg_mr|process_vm_(?:read|write)v).*Bad address)"},

    {kTooManyRequests, kFatal, R"(Exhausted \d+ MQ \w+ request descriptors|Out of MPI_Request objects|MPI has run out of (?:request|unexpected))"},

    // MPI's start.
    {kLockedMemory, kError, R"(RLIMIT_MEMLOCK.*(?:fail|error)|max locked memory|(?:ibv_reg_mr|ibv_create_[cq][qp]|mlx5dv_\w+).*(?:Cannot allocate memory|Resource temporarily)|error while trying to allocate some locked)"},
    {kMpiStart, kFatal, R"((?:error occurred in|Fatal error in) (?:P?MPI|internal)_Init|It looks like (?:MPI_INIT|\w+_init|MPI runtime init) failed|fabric is not available and fallback)"},
    {kMpiStart, kFatal, R"(No components were able to be opened|requested component was not found|BTL is no longer available|PML \w+ cannot be selected|MPI_INIT has failed because|PMI2?_Init (?:failed|returned))"},
    {kMpiStart, kNone, R"(OPAL ERROR: (?:Not initialized|Unreachable)|_pmi_\w*init|_pmi_mmap|_pmi_alps_sync|PMIx?_Init.* failed|MPI startup\(\):|Unable to start a daemon on the local node)"},
    {kMpiStart, kNone, R"(GTL library is not linked|could not set up shared memory segment|shared memory object in shm_open)"},
    {kRendezvous, kNone, R"(Address already in use|EADDRINUSE|server socket has failed to (?:listen|bind)|client socket has (?:timed out|failed to connect)|Rendezvous\w+Error)"},

    // The network.
    {kNetwork, kFatal, R"(Transport retry count exceeded|RETRY.EXCEEDED.ERROR|IBV_WC_RETRY_EXC_ERR|InfiniBand retry count between|NET/IB ?: Got completion|Got completion with error|OFI MTL is aborting|send completion with error|libfabric:.*\[Fatal\])"},
    {kLostPeer, kError, R"(readv (?:failed|error).*Connection reset|Connection (?:closed|reset) by (?:remote )?peer|connection (?:closed|reset) by remote|remote process (?:exited|exiting))"},
    {kLostPeer, kNone, R"(: Process failed|remote process.* failed|MPI_ERR_PROC_(?:FAILED|ABORTED)|Communication error with rank|socket closed|(?:send|write|recv|socket).*Broken pipe|Broken pipe.*(?:socket|store))"},
    {kLostPeer, kNone, R"(Horovod has been shut down|NCCL communicator was aborted|failed to recv, got 0 bytes|another (?:rank|process) (?:has )?(?:failed|died|aborted)|dump signal)"},
    {kLostPeer, kError, R"(MPI communication peer process has unexpectedly disconnected)"},
    {kNetwork, kError, R"(OFI (?:poll|tagged \w+|\w+) failed.*handle_cq_error|OFI poll failed|fi_cq_readerr|Endpoint timeout|error polling \w+ CQ|IBV_EVENT_\w+_(?:ERR|FATAL)|GNI_RC_TRANSACTION_ERROR|UNDELIVERABLE)"},
    {kNetworkSetup, kFatal, R"(pair of MPI processes are unable to reach each other|failed to TCP connect to a peer|unable to complete a TCP connection|PSM2? was unable to open an endpoint)"},
    {kNetworkSetup, kError, R"(Destination is unreachable|no active messages transport|ucp_ep_create.* failed|Failed to create UCP worker|can't open (?:hfi|nic) unit|map_hfi_mem|unrecoverable error occurred while communicating with the driver|no socket interface found|connectFullMesh failed)"},
    {kNetworkSetup, kError, R"(NCCL WARN.*(?:Connect to \S+ failed|Net : |Call to (?:ibv_\w+|connect) )|OFI [\w() ]+ fail(?:ed|ure))"},
    {kNetwork, kNone, R"(UCX +ERROR.*(?:\bibv_|mlx\d|rdma|connect|timed out|\bep\b|endpoint|iface|failed to register)|ucx (?:send|recv) failed|rendezvous remote key|(?:connect\b|socket|tcp|btl).*(?:No route to host|Network is unreachable|Connection timed out|Connection refused))"},

    // The node's memory.
    {kAllocation, kNone, R"(out of memory|(?:unable to|failed to|could not|cannot|can't) allocate (?:\d|memory|enough|array|space)|memory allocation (?:fail|error)|insufficient memory|not enough memory)"},

    // What goes wrong before the program starts.
    {kJobScript, kError, R"(: line \d+: (?:\S+: ){1,2}(?:command not found|No such file or directory|Permission denied)$|python[\d.]*: can't open file|^\S+: Command not found\.$|: line \d+: syntax error)"},
    {kJobScript, kError, R"(Lmod has detected the following error|Unable to locate a modulefile|EnvironmentNameNotFound|CommandNotFoundError|Run 'conda init' before|cannot be loaded due to (?:a conflict|missing prereq)|^\S+: \d+: \S+: not found$)"},
    {kJobScript, kNone, R"(has different size in shared object)"},

    {kInsideMpi, kNone, R"(^(?:\S+/)?(?:pml|btl|mtl|osc|coll|mca|opal|ompi)_\w+\.[ch]:\d+ )"},

    // Any other complaint of a launcher's or of its runtime's is no error of the program's.
    {kHarmless, kNone, R"(^(?:srun|slurmstepd|sbatch|salloc)\S*: |PMIX ERROR|(?:ORTE|PRTE|OPAL)[_ ]ERROR|commlib error|UCX +ERROR|Lmod |ModuleCmd_)"},

    // The program's own errors, for which the next step differs.
    {kBounds, kNone, R"((?:upper|lower) bound of|Subscript (?:#\d|out of range)|Array bound mismatch|outside of expected range)"},
    {kDescriptors, kNone, R"(Too many open files)"},
    {kFileSystem, kFatal, R"(File locking failed in ADIOI)"},
    {kFileSystem, kError, R"(^ADIOI_\w+.*(?:error|failed))"},
    {kFileSystem, kNone, R"(Input/output error|Stale (?:NFS )?file handle|Read-only file system|error during (?:write|read)|file write failed|unable to lock (?:the )?file|transport endpoint shutdown)"},
    {kMissingFile, kNone, R"(No such file or directory|file (?:\S+ )?not found|(?:cannot|could not|couldn't|unable to|failed to) (?:open|find) (?:\w+ ){0,2}file|error (?:opening|in open)|file .*does not exist)"},
    {kAssertion, kNone, R"(\bassert(?:ion)?\b.*fail|fail.*\bassertion\b|AssertionError|Check failed:|amrex::Assert)"},
    {kRuntimeCheck, kNone, R"(Fortran runtime error|forrtl: severe|FIO-F-\d|UNRECOVERABLE library error)"},
    {kNumerical, kNone, R"(\bNaNs?\b|not positive definite|diverg|(?:not|failed to) converge|convergence (?:not|fail)|\bCFL\b|numerical instability|(?:became|become) unstable|blew up|blowing.up|lost atoms|singular matrix)"},
  });
  // clang-format on
  return kPhrases;
}

}  // namespace mpiwhy
