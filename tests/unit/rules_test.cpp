// The rules, on snapshots built here: mostly the cases that must not get a confident answer.
#include <gmock/gmock.h>

#include <csignal>

#include "diagnose/diagnose.h"
#include "report/report.h"
#include "report/text/text.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr ModuleIndex kApp = 0;
constexpr ModuleIndex kLibc = 1;
constexpr ModuleIndex kMpi = 2;

// A rank whose preloaded MPI library has malloc and free, but leaves aligned_alloc to libc.
Snapshot split_rank(int rank) {
  Snapshot process;
  process.rank = rank;
  process.size = 8;
  process.pid = 100 + rank;
  process.modules = {{"/app"}, {"/libc.so.6"}, {"/libmpi.so.12"}};
  process.modules.edit()[kApp].is_program = true;
  process.modules.edit()[kApp].bindings = {{"malloc", kMpi, kMpi, Binding::Reason::kPreload},
                                           {"free", kMpi, kMpi, Binding::Reason::kPreload},
                                           {"aligned_alloc", kLibc, kLibc}};
  process.modules.edit()[kLibc].allocator = AllocatorIdentity{"glibc", "2.36"};
  process.modules.edit()[kMpi].allocator.emplace();
  process.modules.edit()[kMpi].preloaded = true;
  return process;
}

Snapshot faulting(Snapshot process, std::uint64_t address,
                  const std::vector<std::string>& modules = {"/app"}) {
  Thread thread{process.pid};
  for (const std::string& module : modules) {
    Frame& frame = thread.frames.edit().emplace_back(Frame{Address(0x1000), "work", module, 0x10});
    frame.depth = thread.frames.size() - 1;
  }
  process.crash = Crash{SIGSEGV, process.pid, thread.frames[0], Address(address), Access::kRead};
  process.threads = {thread};
  return process;
}

Snapshot freeing(int rank, std::optional<ModuleIndex> owner,
                 Certainty certainty = Certainty::kProved) {
  Snapshot process = faulting(split_rank(rank), 0x10, {"/libmpi.so.12", "/app"});
  AllocatorCall& call = process.crash->allocator_call.emplace();
  call = {"free", kMpi, kMpi, kApp, process.threads[0].frames[1]};
  if (owner) {
    call.pointer = Pointer{Address(0x5000 + 16 * rank), Pointer::Place::kHeap, owner, certainty};
  } else {
    call.pointer_unknown_because = "no register holds it";
  }
  return process;
}

Diagnosis diagnosed(std::vector<Snapshot> processes) {
  Job job{std::move(processes)};
  return diagnose(std::move(job));
}

std::vector<std::string> findings_for(Snapshot process) {
  std::vector<std::string> names;
  for (const Finding& each : diagnosed({std::move(process)}).findings) {
    names.push_back(fmt::format("{} {} {}", each.id,
                                each.severity == Severity::kCause ? "cause" : "hazard",
                                name_of(each.certainty)));
  }
  return names;
}

TEST(Rules, ASplitBecomesTheCauseOnlyWhenTheOwnerDiffers) {
  EXPECT_THAT(findings_for(split_rank(0)), ElementsAre("allocator-split hazard proved"));
  EXPECT_THAT(findings_for(freeing(0, kLibc)), ElementsAre("allocator-mismatch cause proved"));
  const auto no_mismatch =
      ElementsAre("heap-corruption cause possible", "allocator-split hazard proved");
  EXPECT_THAT(findings_for(freeing(0, kMpi)), no_mismatch);
  EXPECT_THAT(findings_for(freeing(0, std::nullopt)), no_mismatch);
}

Snapshot losing_pointer(std::vector<PointerOrigin> origins) {
  Snapshot process = freeing(0, std::nullopt);
  AllocatorCall& call = *process.crash->allocator_call;
  call.provider = kLibc;
  call.heap = kLibc;
  call.origins = std::move(origins);
  process.crash->abort_message = "free(): invalid pointer";
  process.modules.edit()[kApp].bindings.pop_back();
  return process;
}

TEST(Rules, ALostPointerIsForeignOnlyIfItsOriginIs) {
  using Kind = PointerOrigin::Kind;
  const PointerOrigin foreign{Kind::kBlock, kMpi};
  const PointerOrigin own{Kind::kBlock, kLibc};
  const PointerOrigin on_stack{Kind::kNoHeap};
  const auto cause = [](std::vector<PointerOrigin> origins) {
    return findings_for(losing_pointer(std::move(origins))).at(0);
  };
  EXPECT_EQ(cause({foreign}), "allocator-mismatch cause likely");
  EXPECT_EQ(cause({foreign, {}}), "allocator-mismatch cause possible");
  EXPECT_EQ(cause({foreign, own}), "allocator-mismatch cause possible");
  EXPECT_EQ(cause({on_stack}), "invalid-free cause likely");
  EXPECT_EQ(cause({foreign, on_stack}), "invalid-free cause possible");
  EXPECT_EQ(cause({{Kind::kInterior, kMpi}}), "invalid-free cause likely");
  EXPECT_EQ(cause({{Kind::kFreed, kLibc}}), "double-free cause likely");
  EXPECT_EQ(cause({{Kind::kUnknown, kMpi}}), "allocator-mismatch cause possible");
  EXPECT_EQ(cause({{Kind::kUnknown, kLibc}}), "invalid-free cause possible");
  EXPECT_EQ(cause({{}}), "invalid-free cause possible");
  EXPECT_THAT(render_why(diagnosed({losing_pointer({{}})}), {}), Not(HasSubstr("is seen")));
}

TEST(Rules, ASmallAddressIsProvedNullOnlyByItsPointer) {
  Snapshot process = faulting(split_rank(0), 0x400);
  EXPECT_EQ(findings_for(process).at(0), "null-dereference cause likely");
  process.crash->base_pointer = BasePointer{0};
  EXPECT_EQ(findings_for(process).at(0), "null-dereference cause proved");
  process.crash->base_pointer = BasePointer{0x400, true};
  EXPECT_EQ(findings_for(process).at(0), "bad-address cause likely");
  process.crash->base_pointer = BasePointer{0x400, false};
  EXPECT_EQ(findings_for(process).at(0), "null-dereference cause likely");
  process.crash->heaps.damage.emplace();
  EXPECT_EQ(findings_for(process).at(0), "bad-address cause likely");
}

TEST(Views, SayThatAThreadCrashedAndHowOftenTheJobWasSampled) {
  Snapshot sampled = split_rank(0);
  sampled.samples = 4;
  const Diagnosis job = diagnosed({sampled, faulting(split_rank(1), 0)});
  EXPECT_THAT(render_threads(job, {}), HasSubstr("crashed with SIGSEGV in work()"));
  EXPECT_THAT(render_ranks(job, {}), HasSubstr("in 4 samples"));
}

TEST(Views, WrapEveryFixAlike) {
  const Finding finding{.fix = {"Take it out now", "Or ask for more"}};
  Document document;
  document.add(Document::FindingCard{&finding});
  EXPECT_THAT(print_text(document, {false, 16}),
              testing::EndsWith("\nFix: Take it out\n       now\n     Or ask for\n       more\n"));
}

TEST(Rules, AFindingIsOnlyAsCertainAsItsWeakestLink) {
  EXPECT_THAT(findings_for(freeing(0, kLibc, Certainty::kLikely)),
              ElementsAre("allocator-mismatch cause likely"));
  Snapshot reread = freeing(0, kLibc);
  reread.crash->allocator_call->pointer_is_exact = false;
  EXPECT_THAT(findings_for(reread), ElementsAre("allocator-mismatch cause likely"));
  EXPECT_THAT(findings_for(freeing(0, kLibc, Certainty::kPossible)),
              Not(testing::Contains(HasSubstr("mismatch"))));
}

TEST(Rules, ForwardersAndHooksAreNoSecondAllocator) {
  Snapshot process = split_rank(0);
  process.modules.edit()[kApp].bindings[2] = {"reallocarray", kLibc, kMpi};
  EXPECT_THAT(findings_for(process), IsEmpty());
  process.modules.edit()[kApp].bindings[2] = {"calloc", kLibc, std::nullopt,
                                              Binding::Reason::kPatched};
  EXPECT_THAT(findings_for(process), IsEmpty());
}

TEST(Rules, AStackOverflowInsideFreeIsNoAllocatorsFault) {
  Snapshot process = freeing(0, kLibc);
  process.crash->stack = Range{Address(0x7f0000100000), Address(0x7f0000900000)};
  process.crash->stack_pointer = process.crash->stack->start;
  process.crash->address = process.crash->stack_pointer - 8;
  EXPECT_EQ(findings_for(process).at(0), "stack-overflow cause proved");
}

TEST(Rules, AnMpichHandleCountsOnlyInsideOpenMpi) {
  Snapshot process = split_rank(0);
  process.modules.edit()[kMpi].runtime = Runtime{Runtime::Kind::kMpi, "Open MPI"};
  const std::vector<std::string> in_mpi = {"/libmpi.so.12", "/app"};
  EXPECT_EQ(findings_for(faulting(process, 0x440000e8, in_mpi)).at(0),
            "mpi-abi-mismatch cause likely");
  EXPECT_EQ(findings_for(faulting(process, 0x440000e8)).at(0), "bad-address cause proved");
  EXPECT_EQ(findings_for(faulting(process, 0, in_mpi)).at(0), "null-dereference cause proved");
}

TEST(Rules, TwoRuntimesAreTheCauseOnlyWhenOneCallsTheOther) {
  Snapshot process = split_rank(0);
  for (const char* path : {"/libgomp.so.1", "/libiomp5.so"}) {
    process.modules.edit().push_back({path});
    process.modules.edit().back().runtime = Runtime{Runtime::Kind::kOpenMp, path};
  }
  EXPECT_EQ(findings_for(faulting(process, 0, {"/libgomp.so.1", "/app", "/libiomp5.so"})).at(0),
            "duplicate-runtime cause likely");
  EXPECT_THAT(findings_for(faulting(process, 0, {"/app", "/libgomp.so.1"})),
              ElementsAre("null-dereference cause proved", "allocator-split hazard proved",
                          "duplicate-runtime hazard proved"));
}

TEST(Rules, RanksThatDiedAlikeShareOneFinding) {
  const Diagnosis job = diagnosed({freeing(0, kLibc), faulting(split_rank(1), 0), freeing(2, kLibc),
                                   freeing(3, kLibc), split_rank(4)});
  ASSERT_EQ(job.findings.size(), 3);
  EXPECT_THAT(job.ranks_of(job.findings[0].processes), ElementsAre(0, 2, 3));
  EXPECT_THAT(job.ranks_of(job.findings[1].processes), ElementsAre(1));
  EXPECT_THAT(job.ranks_of(job.findings[2].processes), ElementsAre(1, 4));
  EXPECT_THAT(render_why(job, {}),
              testing::StartsWith("Ranks 0,2-3 of 8 crashed with SIGSEGV inside free()."));
}

TEST(Rules, RanksThatDiedInDifferentFunctionsUnderOneCallAreToldApart) {
  const auto dying_in = [](int rank, const std::string& function) {
    Snapshot process = faulting(split_rank(rank), 0, {"/libc.so.6", "/app"});
    process.crash->frame.function = process.threads[0].frames.edit()[0].function = function;
    return process;
  };
  const std::string text = render_why(
      diagnosed({dying_in(0, "strlen"), dying_in(1, "memcpy"), dying_in(2, "strlen")}), {});
  EXPECT_THAT(text, HasSubstr("Ranks 0,2 of 8 crashed with SIGSEGV in strlen"));
  EXPECT_THAT(text, HasSubstr("Rank 1 of 8 (pid 101) crashed with SIGSEGV in memcpy"));
}

TEST(Rules, AllocatorsAreClearedOnlyByHeapsAndFilesThatWereRead) {
  Snapshot process = faulting(split_rank(0), 0);
  EXPECT_THAT(render_why(diagnosed({process}), {}), Not(HasSubstr("No allocator is at fault")));
  process.crash->heaps = {true, {kLibc, kMpi}, {kLibc}};
  EXPECT_THAT(render_why(diagnosed({process}), {}), Not(HasSubstr("No allocator is at fault")));
  process.crash->heaps.intact.push_back(kMpi);
  EXPECT_THAT(render_why(diagnosed({process}), {}), HasSubstr("No allocator is at fault"));
  process.modules.edit()[kMpi].readable = false;
  EXPECT_THAT(render_why(diagnosed({process}), {}), Not(HasSubstr("No allocator is at fault")));
}

}  // namespace
}  // namespace mpiwhy
