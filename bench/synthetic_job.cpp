#include "synthetic_job.h"

#include <array>
#include <csignal>
#include <numeric>

#include "base/containers.h"
#include "base/error.h"

namespace mpiwhy {
namespace {

constexpr int kRanksPerNode = 64;
constexpr int kGpusPerNode = 4;
constexpr int kRanksPerRow = 16;
constexpr int kThreadsPerRank = 2;
constexpr int kHaloTag = 17;
constexpr std::uint64_t kLoadAddress = 0x7f0000000000;

enum ModuleName : ModuleIndex { kProgram, kMpi, kUcx, kLibc };
constexpr std::array kPaths = {"/home/ada/bin/synthetic", "/opt/mpich/lib/libmpi.so.12",
                               "/opt/ucx/lib/libucs.so.0", "/usr/lib64/libc.so.6"};

struct Place {
  const char* function;
  ModuleName module;
  const char* file = nullptr;
  int line = 0;
};

// Innermost first.
std::vector<Frame> stack_of(std::initializer_list<Place> places, bool is_main = true) {
  constexpr std::array<Place, 3> kMain = {
      {{"main", kProgram, "main.cpp", 41}, {"__libc_start_main", kLibc}, {"_start", kProgram}}};
  std::vector<Frame> frames;
  frames.reserve(places.size() + (is_main ? kMain.size() : 0));
  const auto add = [&](const Place& place) {
    const std::uint64_t offset = std::hash<std::string_view>()(place.function) % 0x80000;
    Frame& frame = frames.emplace_back(Frame{Address(kLoadAddress + (place.module << 24U) + offset),
                                             place.function, kPaths.at(place.module), offset});
    frame.depth = frames.size() - 1;
    if (place.file == nullptr) return;
    frame.file = place.file;
    frame.line = place.line;
  };
  for (const Place& place : places) add(place);
  for (const Place& place : std::span(kMain).first(is_main ? kMain.size() : 0)) add(place);
  return frames;
}

std::vector<Module> modules() {
  std::vector<Module> all(kPaths.size());
  for (ModuleIndex index = 0; index < all.size(); ++index) {
    all[index].path = kPaths.at(index);
    all[index].base = Address(kLoadAddress + (index << 24U));
    all[index].bindings = {{"malloc", kLibc, kLibc}, {"free", kLibc, kLibc}};
  }
  all[kProgram].is_program = true;
  all[kProgram].mpi_use = MpiUse{kMpi, kMpi};
  all[kMpi].runtime = Runtime{Runtime::Kind::kMpi, "MPICH"};
  all[kLibc].allocator = AllocatorIdentity{"glibc", "2.36"};
  return all;
}

// Builds one rank after the other.
class Builder {
 public:
  explicit Builder(int size) : size_(size) { job_.processes.reserve(size); }

  Job take() { return std::move(job_); }

  void start(int rank) {
    rank_ = rank;
    Snapshot& process = job_.processes.emplace_back();
    process.source = "synthetic";
    process.from_file = true;
    process.pid = 20000 + rank % kRanksPerNode * 8;
    process.rank = rank;
    process.size = size_;
    process.host = fmt::format("synthetic{:04}", rank / kRanksPerNode);
    process.samples = 4;
    process.seconds_watched = 0.8;
    process.modules = modules();
    process.mpi = MpiState{false, size_};
    process.threads.resize(kThreadsPerRank);
    process.threads[0].tid = process.pid;
    process.threads[0].name = "synthetic";
    process.threads[0].progress.witness = Witness::kReturnCounter;
    Thread& helper = process.threads[1];
    helper = {
        process.pid + 1, "async",
        stack_of({{"epoll_wait", kLibc}, {"ucs_async_thread_func", kUcx}, {"start_thread", kLibc}},
                 false)};
    helper.role = Thread::Role::kMpiHelper;
    helper.wait.emplace().system_call = "epoll_wait";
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
    compute();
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

  void compute() {
    main_thread().frames = stack_of({{"Grid::relax(int)", kProgram, "grid.cpp", 210 + rank_ % 5},
                                     {"Solver::step()", kProgram, "solver.cpp", 88}});
    main_thread().moved = true;
  }

  Operation& enter(const char* name, CallKind kind, const Place& caller, int line) {
    main_thread().frames = stack_of({{"MPIDI_progress_test", kMpi},
                                     {"MPIR_Wait", kMpi},
                                     {name, kMpi},
                                     caller,
                                     {"Solver::step()", kProgram, "solver.cpp", line}});
    Operation& call = main_thread().mpi.emplace(Operation{name, kind});
    call.caller_depth = 3;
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

Job synthetic_job(std::string_view shape, int size) {
  const Shape* found = find_first(kShapes, [&](const Shape& each) { return each.name == shape; });
  if (found == nullptr) throw Error("there is no shape '{}'", shape);
  if (size < 4 || size % 2 != 0) throw Error("the number of ranks must be even, and at least 4");
  Builder builder(size);
  for (int rank = 0; rank < size; ++rank) {
    builder.start(rank);
    (builder.*found->fill)();
  }
  return builder.take();
}

}  // namespace mpiwhy
