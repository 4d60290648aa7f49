#include "synthetic_job.h"

#include <array>
#include <csignal>
#include <numeric>
#include <random>

#include "base/containers.h"
#include "base/error.h"
#include "snapshot/deduplication.h"

namespace mpiwhy {
namespace {

constexpr int kRanksPerNode = 64;
constexpr int kGpusPerNode = 4;
constexpr int kRanksPerRow = 16;
constexpr int kThreadsPerRank = 8;
constexpr int kHaloTag = 17;
constexpr std::size_t kModules = 60;
constexpr std::size_t kPlacesToSpin = 40;  // in each function of the progress engine
constexpr std::uint64_t kProgramPage = 0x555555554;
constexpr std::uint64_t kTopLibraryPage = 0x7ffff7ffe;

enum ModuleName : ModuleIndex { kProgram, kMpi, kUcx, kBlas, kLibc };
constexpr std::array kPaths = {"/home/ada/bin/synthetic", "/opt/mpich/lib/libmpi.so.12",
                               "/opt/ucx/lib/libucs.so.0", "/usr/lib64/libblas.so.3",
                               "/usr/lib64/libc.so.6"};
constexpr std::array kFamily = {
    "malloc",        "free",        "calloc",        "realloc",
    "reallocarray",  "cfree",       "memalign",      "posix_memalign",
    "aligned_alloc", "valloc",      "pvalloc",       "malloc_usable_size",
    "__libc_malloc", "__libc_free", "__libc_calloc", "__libc_realloc"};

struct Place {
  const char* function;
  ModuleName module;
  const char* file = nullptr;
  int line = 0;
  std::uint64_t instruction = 0;
};
using Places = std::vector<Place>;

Frame frame_at(const Place& place) {
  const std::uint64_t offset = std::hash<std::string_view>()(place.function) % 0x80000 +
                               4 * (place.line + place.instruction);
  Frame frame{Address(offset), place.function, kPaths.at(place.module), offset};
  if (place.file != nullptr) {
    frame.file = place.file;
    frame.line = place.line;
  }
  return frame;
}

// Innermost first.
std::vector<Frame> stack_of(Places places, bool is_main = true) {
  const Places outer = is_main ? Places{{"main", kProgram, "main.cpp", 41},
                                        {"__libc_start_call_main", kLibc},
                                        {"__libc_start_main", kLibc},
                                        {"_start", kProgram}}
                               : Places{{"start_thread", kLibc}, {"clone3", kLibc}};
  places.insert(places.end(), outer.begin(), outer.end());
  std::vector<Frame> frames;
  for (const Place& place : places) {
    frames.push_back(frame_at(place));
    frames.back().depth = frames.size() - 1;
  }
  return frames;
}

// The loader fills a slot at its first use, so ranks differ in how many of the program's are
// filled.
std::vector<Module> modules(std::size_t slots_filled) {
  std::vector<Module> all(kModules);
  for (ModuleIndex index = 0; index < all.size(); ++index) {
    Module& module = all[index];
    module.path = index < kPaths.size() ? kPaths.at(index)
                                        : fmt::format("/usr/lib64/libpart{:02}.so.1.0.0", index);
    module.build_id = fmt::format("{0:020}{0:020}", std::hash<std::string>()(module.path));
    for (std::size_t slot = 0; slot < 4 - index % 5; ++slot) {
      module.bindings.push_back({kFamily.at(slot), kLibc, kLibc});
      if (index == kProgram && slot >= slots_filled)
        module.bindings.back().basis = Binding::Basis::kUnbound;
    }
  }
  all[kProgram].is_program = true;
  all[kProgram].mpi_use = MpiUse{kMpi, kMpi};
  all[kMpi].runtime = Runtime{Runtime::Kind::kMpi, "MPICH"};
  all[kLibc].allocator = AllocatorIdentity{"glibc", "2.36"};
  return all;
}

Thread helper_thread(const char* name, Thread::Role role, Places places, Wait wait) {
  const Place start = places.back();
  Thread thread{0, name, stack_of(std::move(places), false), {}, role, frame_at(start)};
  thread.library = kPaths.at(start.module);
  thread.wait = std::move(wait);
  return thread;
}

// What all ranks have in common.
Snapshot common_rank(int size) {
  Snapshot process{"synthetic"};
  process.from_file = true;
  process.size = size;
  process.job = "synthetic";
  process.launcher = "srun";
  process.samples = 4;
  process.seconds_watched = 0.8;
  process.mpi = MpiState{false, size};
  Viewpoint& view = process.caller.emplace();
  for (const char* symbol : kFamily)
    view.bindings.push_back({symbol, kLibc, kLibc, {}, Binding::Basis::kLookup});
  process.surroundings = {
      {{Limit::Kind::kAddressSpace},
       {Limit::Kind::kData},
       {Limit::Kind::kMapCount, 0, 65530},
       {Limit::Kind::kNode, 0, 1ULL << 39U}},
      "/system.slice/slurmstepd.scope/job_1/step_0",
      {{ScratchFolder::Use::kTemporary, "/tmp", 1ULL << 36U, 1ULL << 37U},
       {ScratchFolder::Use::kSharedMemory, "/dev/shm", 1ULL << 36U, 1ULL << 37U}}};
  process.threads.push_back({0, "synthetic"});
  process.threads[0].progress.witness = Witness::kReturnCounter;
  process.threads.resize(
      3, helper_thread(
             "async", Thread::Role::kMpiHelper,
             {{"epoll_wait", kLibc}, {"ucs_event_set_wait", kUcx}, {"ucs_async_thread_func", kUcx}},
             {.system_call = "epoll_wait"}));
  process.threads.resize(kThreadsPerRank, helper_thread("blas", Thread::Role::kOtherHelper,
                                                        {{"__futex_abstimed_wait_common", kLibc},
                                                         {"pthread_cond_wait", kLibc},
                                                         {"blas_thread_server", kBlas}},
                                                        {Wait::Kind::kCondition}));
  return process;
}

// Builds one rank after the other.
class Builder {
 public:
  explicit Builder(int size) : size_(size), common_(common_rank(size)) {}

  Job take() { return std::exchange(job_, {}); }

  void start(int rank) {
    rank_ = rank;
    Snapshot& process = job_.processes.emplace_back(common_);
    process.pid = static_cast<int>(2000 + rank % kRanksPerNode * 64 +
                                   rank / kRanksPerNode * 97 % 900000 + below(50));
    process.rank = rank;
    process.host = fmt::format("synthetic{:04}", rank / kRanksPerNode);
    process.modules = modules_.at(below(modules_.size()));
    process.bases = random_bases();
    for (Limit& limit : process.surroundings.limits)
      limit.used =
          limit.kind == Limit::Kind::kMapCount ? 400 + below(20) : (1U << 30U) + below(1U << 20U);
    int tid = process.pid;
    for (Thread& thread : process.threads) {
      thread.tid = tid;
      tid += static_cast<int>(1 + below(2));
      if (thread.role == Thread::Role::kOtherHelper)
        thread.wait->address = process.bases[kBlas] + 0x80 * (&thread - process.threads.data());
    }
  }

  void ring() { receive((rank_ + size_ - 1) % size_); }
  void straggler() { is_odd() ? compute() : reduce(world_); }
  void pairs() { receive(rank_ ^ 1); }
  void all_for_one() { rank_ == 0 ? compute() : receive(0); }
  void chain() { rank_ == 0 ? compute() : receive(rank_ - 1); }
  void alternate() { rank_ % 2 == 0 ? reduce(world_) : compute(); }
  void wildcards() { receive(kAny); }
  void mismatch() { is_odd() ? collective("MPI_Barrier", world_) : reduce(world_); }

  // Each row of ranks has a communicator, and its first rank is late.
  void rows() { in_part(kRanksPerRow); }
  void halves() { in_part(size_ / 2); }

  // As `halves`, with every other rank, and each rank has messages under way there.
  void strides() {
    if (rank_ < 2) {
      Communicator part{"", false, 3};
      for (int rank = rank_; rank < size_; rank += 2) part.members.push_back(rank);
      strides_.at(rank_) = std::make_shared<const Communicator>(std::move(part));
      return compute();
    }
    reduce(strides_.at(rank_ % 2));
    process().mpi->pending.assign(
        1 + rank_ % 3, {Transfer::Kind::kReceive, rank_ - 2, kHaloTag, strides_.at(rank_ % 2)});
  }

  // Rank 0 wants a message from each of the others, and they all send it another tag.
  void gather() {
    if (rank_ != 0) {
      start_transfers("MPI_Ssend", {{Transfer::Kind::kSend, 0, kHaloTag + 1, world_}});
      return;
    }
    std::vector<Transfer> receives;
    receives.reserve(size_);
    for (int peer = 1; peer < size_; ++peer)
      receives.push_back({Transfer::Kind::kReceive, peer, kHaloTag, world_});
    start_transfers("MPI_Waitall", std::move(receives)).kind = CallKind::kWaitAll;
  }

  // Each takes the next rank for the root.
  void roots() {
    collective("MPI_Bcast", world_);
    Operation& call = *main_thread().mpi;
    call.kind = CallKind::kCollective;
    call.has_root = true;
    call.root = (rank_ + 1) % size_;
  }

  void crashes() {
    compute(0);
    Crash& crash = process().crash.emplace(Crash{SIGSEGV, process().pid, main_thread().frames[0]});
    crash.address = Address(8);
    crash.access = Access::kRead;
    process().from_core = true;
    process().samples = 1;
  }

  // In each rank, two threads take two locks in opposite orders.
  void locks() {
    process().threads[1].role = Thread::Role::kProgram;
    for (const int index : {0, 1}) {
      Thread& thread = process().threads[index];
      thread.frames = stack_of({{"__lll_lock_wait", kLibc},
                                {"pthread_mutex_lock", kLibc},
                                {index == 0 ? "Grid::refine()" : "Writer::flush()", kProgram,
                                 index == 0 ? "grid.cpp" : "writer.cpp", 77}},
                               index == 0);
      thread.wait = Wait{Wait::Kind::kMutex, Address(0x4040 + index * 0x40),
                         index == 0 ? "file_lock" : "grid_lock", process().threads[1 - index].tid};
    }
  }

  // As `straggler`, and each rank has left a context on its node's first GPU.
  void gpus() {
    straggler();
    CudaState& cuda = process().cuda.emplace();
    cuda.driver = "/usr/lib64/libcuda.so.1";
    cuda.all_shown_by = CudaSource::kReported;
    for (const int device : {rank_ % kGpusPerNode, 0}) {
      if (!cuda.contexts.empty() && cuda.contexts.front().device == device) break;
      CudaContext context{{fmt::format("GPU-synthetic-{}-{}", rank_ / kRanksPerNode, device),
                           fmt::format("0000:{:02x}:00.0", 7 + device)},
                          device};
      context.sources = {CudaSource::kReported};
      context.memory = cuda.contexts.empty() ? 4ULL << 30U : 400ULL << 20U;
      cuda.contexts.push_back(std::move(context));
    }
  }

  void hostless() {
    gpus();
    process().host.reset();
  }

 private:
  Snapshot& process() { return job_.processes.back(); }
  Thread& main_thread() { return process().threads.front(); }
  bool is_odd() const { return rank_ == odd_rank_of(size_); }

  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

  // The kernel puts each library below the last, and a small one into a gap, so the order differs.
  std::vector<Address> random_bases() {
    std::vector<Address> bases = {Address((kProgramPage + below(1U << 28U)) * kPageSize)};
    std::uint64_t page = kTopLibraryPage - below(1U << 28U);
    while (bases.size() < kModules) bases.emplace_back((page -= 128 + below(512)) * kPageSize);
    std::swap(bases[1 + below(kModules - 1)], bases[1 + below(kModules - 1)]);
    return bases;
  }

  void compute() { compute(rank_ % 5); }
  void compute(int line) {
    main_thread().frames = stack_of({{"Grid::relax(int)", kProgram, "grid.cpp", 210 + line},
                                     {"Solver::step()", kProgram, "solver.cpp", 88}});
    main_thread().moved = true;
  }

  Operation& enter(const char* name, CallKind kind, const Place& caller, int line) {
    // It spins, and is found at any instruction of the progress engine.
    Places places = {{"ucs_callbackq_dispatch", kUcx},
                     {"MPIDI_UCX_progress", kMpi},
                     {"MPIDI_progress_test", kMpi},
                     {"MPID_Progress_wait", kMpi},
                     {"MPIR_Wait_state", kMpi},
                     {"MPIR_Wait", kMpi},
                     {name, kMpi},
                     caller,
                     {"Solver::step()", kProgram, "solver.cpp", line}};
    places.erase(places.begin(), places.begin() + static_cast<int>(below(4)));
    places.front().instruction = below(kPlacesToSpin);
    Operation& call = main_thread().mpi.emplace(Operation{name, kind});
    call.caller_depth = call.return_depth = places.size() - 2;
    call.buffers = {process().bases[kProgram] + 0x1000000 + 16 * below(1U << 20U)};
    main_thread().frames = stack_of(std::move(places));
    return call;
  }

  Operation& start_transfers(const char* name, std::vector<Transfer> transfers) {
    Operation& call =
        enter(name, CallKind::kPointToPoint, {"Halo::exchange()", kProgram, "halo.cpp", 52}, 84);
    call.communicator = world_;
    process().mpi->pending = call.transfers = call.outstanding = std::move(transfers);
    return call;
  }

  void receive(int peer) {
    start_transfers("MPI_Recv", {{Transfer::Kind::kReceive, peer, kHaloTag, world_, 4096}}).count =
        512;
  }

  void collective(const char* name, const CommunicatorPointer& communicator) {
    enter(name, CallKind::kBarrier, {"Solver::residual()", kProgram, "solver.cpp", 131}, 93)
        .communicator = communicator;
  }

  void reduce(const CommunicatorPointer& communicator) {
    collective("MPI_Allreduce", communicator);
    main_thread().mpi->count = 1;
  }

  void in_part(int length) {
    if (rank_ % length != 0) return reduce(part_);
    Communicator part{"", false, 3, std::vector<int>(std::min(length, size_ - rank_))};
    std::iota(part.members.begin(), part.members.end(), rank_);
    part_ = std::make_shared<const Communicator>(std::move(part));
    compute();
  }

  int size_;
  int rank_ = 0;
  std::mt19937_64 random_;  // NOLINT(cert-msc51-cpp): every run is to build the same job
  Snapshot common_;
  std::array<SharedVector<Module>, 3> modules_ = {modules(2), modules(3), modules(4)};
  Job job_;
  CommunicatorPointer world_ =
      std::make_shared<const Communicator>(Communicator{"MPI_COMM_WORLD", true});
  CommunicatorPointer part_;
  std::array<CommunicatorPointer, 2> strides_;
};

struct Shape {
  std::string_view name;
  void (Builder::*fill)();
};

constexpr auto kShapes = std::to_array<Shape>({
    {"ring", &Builder::ring},
    {"straggler", &Builder::straggler},
    {"pairs", &Builder::pairs},
    {"all-for-one", &Builder::all_for_one},
    {"chain", &Builder::chain},
    {"alternate", &Builder::alternate},
    {"wildcards", &Builder::wildcards},
    {"mismatch", &Builder::mismatch},
    {"rows", &Builder::rows},
    {"halves", &Builder::halves},
    {"strides", &Builder::strides},
    {"gather", &Builder::gather},
    {"roots", &Builder::roots},
    {"crashes", &Builder::crashes},
    {"locks", &Builder::locks},
    {"gpus", &Builder::gpus},
    {"hostless", &Builder::hostless},
});

}  // namespace

std::vector<std::string_view> synthetic_shapes() {
  std::vector<std::string_view> names;
  names.reserve(kShapes.size());
  for (const Shape& shape : kShapes) names.push_back(shape.name);
  return names;
}

void for_each_synthetic_node(std::string_view shape, int size,
                             const std::function<void(Job)>& visit) {
  const Shape* found = find_first(kShapes, [&](const Shape& each) { return each.name == shape; });
  if (found == nullptr) throw Error("there is no shape '{}'", shape);
  if (size < 4 || size % 2 != 0) throw Error("the number of ranks must be even, and at least 4");
  Builder builder(size);
  for (int rank = 0; rank < size; ++rank) {
    builder.start(rank);
    (builder.*found->fill)();
    if (rank + 1 == size || (rank + 1) % kRanksPerNode == 0) visit(builder.take());
  }
}

Job synthetic_job(std::string_view shape, int size) {
  Job job;
  SharingPool pool;
  for_each_synthetic_node(shape, size, [&](Job node) {
    for (Snapshot& process : node.processes)
      pool.share(job.processes.emplace_back(std::move(process)));
  });
  return job;
}

}  // namespace mpiwhy
