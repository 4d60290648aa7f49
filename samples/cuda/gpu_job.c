/* An MPI job that uses CUDA, with one mistake for each mode, and look-alikes that have none. The
 * table at the end lists them. docs/cuda.md says how to run it, with or without a GPU.
 *
 * With STAY_AT_CRASH set, a rank that crashes stays, to be read where there are no cores. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "hang/hang.h"
#include "runtime_api.h"

enum { kBytes = 4 * kLarge, kPage = 4096 };

int start_eager_library(void);

static int gpus;
static void* on_device;

#define CHECK(call) check((int)(call), #call)
static void check(int result, const char* call) {
  if (result == 0) return;
  fprintf(stderr, "%s failed with error %d\n", call, result);
  abort();
}

static void rest(void) {
  ready(kNone, kNone);
  for (;;) pause();
}

static void stay(int signal_number) {
  say("signal=%d", signal_number);
  rest();
}

__attribute__((noinline)) static void work_on(int device) {
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(device % gpus));
  CHECK(cudaMalloc(&on_device, kBytes));
  say("gpus=%d device=%d", gpus, device % gpus);
}

static void in_thread(void* (*routine)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, routine, NULL);
  pthread_join(thread, NULL);
}

static void healthy(void) {
  void* managed = NULL;
  work_on(rank);
  CHECK(cudaMallocManaged(&managed, kBytes, cudaMemAttachGlobal));
  announce("device", on_device, NULL);
  announce("managed", managed, NULL);
}

static void stray(void) {
  work_on(rank);
  CHECK(start_eager_library());
}

static void two_each(void) {
  work_on(2 * rank);
  work_on(2 * rank + 1);
}

static void shared(void) { work_on(0); }

static void send_from(const void* from, int count) {
  MPI_Barrier(MPI_COMM_WORLD);
  ready(kNone, 1);
  if (rank == odd_rank()) {
    MPI_Send(from, count, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD);
  } else {
    MPI_Recv(buffer[0], kLarge, MPI_INT, odd_rank(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void send_device(void) {
  work_on(rank);
  send_from(on_device, 16);
}

static void send_device_large(void) {
  work_on(rank);
  send_from(on_device, kLarge);
}

static char* page_before_guard(void) {
  char* pages = mmap(NULL, kPage + kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages, kPage, PROT_READ | PROT_WRITE);
  return pages;
}

static void send_overrun(void) {
  work_on(rank);
  send_from(page_before_guard() + kPage - 8, 16);
}

static void send_no_access(void) { send_from(page_before_guard() + kPage, 16); }

static void read_on_host(void) {
  work_on(rank);
  if (rank == odd_rank()) buffer[0][0] = *(volatile int*)on_device;
}

static void* receive(void* into) {
  say("tid=%d", gettid());
  ready(kAny, 1);
  MPI_Recv(into != NULL ? into : on_device, 16, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
  return NULL;
}

static void* bind_and_receive(void* unused) {
  (void)unused;
  CHECK(cudaSetDevice(rank % gpus));
  return receive(buffer[0]);
}

static void* call_driver(void* unused) {
  int (*allocate)(void**, size_t) =
      require(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2"));
  CHECK(allocate(&unused, kPage));
  return NULL;
}

static void on_odd_rank(void* (*routine)(void*)) {
  work_on(rank);
  if (rank == odd_rank()) in_thread(routine);
}

static void unbound_thread(void) { on_odd_rank(receive); }
static void bound_thread(void) { on_odd_rank(bind_and_receive); }
static void unbound_call(void) { on_odd_rank(call_driver); }

static void reset_early(void) {
  work_on(rank);
  if (rank == odd_rank()) CHECK(cudaDeviceReset());
  MPI_Finalize();
}

static void reset_late(void) {
  work_on(rank);
  MPI_Finalize();
  CHECK(cudaDeviceReset());
}

__attribute__((noinline)) static void load_data_in_child(void) {
  if (rank != odd_rank()) return;
  const pid_t child = fork();
  if (child == 0) _exit(cudaMalloc(&on_device, kBytes) != 0);
  waitpid(child, NULL, 0);
}

static void fork_late(void) {
  work_on(rank);
  load_data_in_child();
}

static void fork_early(void) {
  load_data_in_child();
  work_on(rank);
  if (fork() == 0) _exit(0);
  wait(NULL);
}

/* It stays, and uses no CUDA. */
static void idle_child(void) {
  work_on(rank);
  if (fork() != 0) return (void)wait(NULL);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  say("child=%d", getpid());
}

static void endless_work(void* unused) {
  (void)unused;
  for (;;) pause();
}

static void stall(void) {
  work_on(rank);
  if (rank == odd_rank()) CHECK(cudaLaunchHostFunc(NULL, endless_work, NULL));
  ready(kNone, kNone);
  CHECK(cudaStreamSynchronize(NULL));
  MPI_Recv(buffer[0], 1, MPI_INT, odd_rank(), 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* It needs the test double of NCCL. */
static void skip_nccl(void) {
  int (*group_end)(void) =
      require(dlsym(require(dlopen("libnccl.so.2", RTLD_NOW)), "ncclGroupEnd"));
  work_on(rank);
  if (rank == odd_rank()) return;
  ready(kNone, kNone);
  CHECK(group_end());
}

static const struct {
  const char* name;
  void (*run)(void);
} kModes[] = {
    {"healthy", healthy},
    {"choose-first", healthy},                /* the device is chosen before MPI_Init */
    {"stray", stray},                         /* a library leaves a context on device 0 */
    {"two-each", two_each},                   /* each rank means to use two GPUs */
    {"shared", shared},                       /* every rank takes device 0 */
    {"send-device", send_device},             /* MPI gets a device pointer */
    {"send-device-large", send_device_large}, /* the same, where the kernel does the copy */
    {"send-overrun", send_overrun},           /* a host buffer is too short */
    {"send-no-access", send_no_access},       /* a buffer allows no access, and there is no CUDA */
    {"read-on-host", read_on_host},
    {"unbound-thread", unbound_thread}, /* a new thread calls MPI without a context */
    {"bound-thread", bound_thread},
    {"unbound-call", unbound_call}, /* a new thread calls the driver without one */
    {"reset-early", reset_early},   /* before MPI_Finalize */
    {"reset-late", reset_late},
    {"fork-late", fork_late}, /* a child uses CUDA after its parent has */
    {"fork-early", fork_early},
    {"idle-child", idle_child},
    {"stall", stall},         /* one rank's GPU never finishes */
    {"skip-nccl", skip_nccl}, /* one rank stays out of an NCCL call */
};

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "choose-first")) {
    const char* own = getenv(getenv("PMI_RANK") != NULL ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK");
    CHECK(cudaGetDeviceCount(&gpus));
    CHECK(cudaSetDevice(atoi(own) % gpus));
  }
  start_with(argc, argv, MPI_THREAD_MULTIPLE);
  if (getenv("STAY_AT_CRASH") != NULL) {
    signal(SIGSEGV, stay);
    signal(SIGABRT, stay);
  }
  for (size_t index = 0; index < sizeof kModes / sizeof kModes[0]; ++index) {
    if (!is_mode(argc, argv, kModes[index].name)) continue;
    kModes[index].run();
    rest();
  }
  fprintf(stderr, "The modes are listed at the end of gpu_job.c.\n");
  return 2;
}
