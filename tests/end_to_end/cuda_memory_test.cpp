// Memory that belongs to no context, and green contexts, on the test double of the driver.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstring>
#include <memory>

#include "base/file.h"
#include "base/text.h"
#include "preload/recorder/cuda_records.h"
#include "support/gpu_node.h"

namespace mpiwhy::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Launch memory_kinds(const GpuNode& node, const std::string& mode) {
  return {{cuda_sample("memory_kinds"), mode, "trap"}, node.environment()};
}

std::string place_in(const Json& report) {
  const Json& pointer = report.at("ranks").at(0).at("allocator").at("pointer");
  return pointer.at("place").get<std::string>() + " " + pointer.at("certainty").get<std::string>();
}

std::string on_one_line(const std::string& text) {
  const auto words = split(text, " \n");
  return join(Words(words.begin(), words.end()), " ");
}

class RecordedCore {
 public:
  explicit RecordedCore(const std::string& mode, const Words& settings = {}) {
    const Launch launch = memory_kinds(GpuNode({true}, settings), mode);
    crashed_ = crash(scratch_, launch.command, launch.environment);
  }

  Json rank() const { return shell_report({crashed_.core}).at("ranks").at(0); }
  std::string place(const std::string& name) const { return place_in(shell_report(about(name))); }
  std::string text(const std::string& name) const { return on_one_line(shell(about(name)).output); }

  // Leaves the records as a recorder would have that knew neither locations nor green contexts.
  void make_old() const {
    std::string bytes = read_whole_file(crashed_.core).value();
    char* start = &bytes.at(bytes.find(std::string("MPIWHYCU\1\0\0\0", 12)));
    const auto kept = std::make_unique<records::CudaRecords>();
    std::memcpy(kept.get(), start, sizeof *kept);
    for (records::Allocation& block : kept->allocations) {
      const std::uint32_t context = kept->green_count != 0 ? UINT32_MAX : 0;
      std::memcpy(reinterpret_cast<char*>(&block) + offsetof(records::Allocation, context),
                  &context, sizeof context);
    }
    kept->green_count = 0;
    kept->greens = {};
    std::memcpy(start, kept.get(), sizeof *kept);
    write_file(crashed_.core, bytes);
  }

 private:
  Words about(const std::string& name) const {
    return {"alloc", "--address", truth_in(crashed_.output, name).value().address, crashed_.core};
  }

  Scratch scratch_;
  Crashed crashed_;
};

TEST(CudaMemory, PoolsAndMappingsMayBeTheHostsOrAnotherGpus) {
  const RecordedCore core("every-kind");
  for (const auto& [name, gpu] :
       {std::pair{"plain", 0}, {"async", 0}, {"mapped_device", 3}, {"pool_device", 3}}) {
    EXPECT_EQ(core.place(name), "device proved") << name;
    EXPECT_THAT(core.text(name), HasSubstr("on " + uuid_of(gpu))) << name;
  }
  for (const char* name : {"mapped_host", "closed_host", "pool_host"}) {
    EXPECT_EQ(core.place(name), "anonymous proved") << name;
    EXPECT_THAT(core.text(name), HasSubstr("host memory from CUDA")) << name;
  }
  EXPECT_THAT(core.text("unmapped"), Not(HasSubstr("recorded")));
}

TEST(CudaMemory, PoolsAndMappingsOutliveAContext) {
  const RecordedCore core("reset");
  EXPECT_THAT(core.rank().at("cuda").at("contexts"), IsEmpty());
  for (const auto& [name, gpu] :
       {std::pair{"async", 0}, {"mapped_device", 3}, {"pool_device", 3}}) {
    EXPECT_EQ(core.place(name), "device proved") << name;
    EXPECT_THAT(core.text(name), HasSubstr("on " + uuid_of(gpu))) << name;
  }
  EXPECT_THAT(core.text("plain"), Not(HasSubstr("recorded")));
}

TEST(CudaMemory, AWatchGoesByWhatTheHostCanAccess) {
  Words commands;
  for (int index = 0; index < 7; ++index)
    commands.push_back(fmt::format("mpiwhy alloc told[{}]", index));
  const std::string output =
      gdb_live(memory_kinds(GpuNode({}), "reset"), commands, {"mpiwhy cuda --watch"}).both();
  for (const auto& [name, memory] : {std::pair{"async", "device memory"},
                                     {"mapped_device", "likely device memory"},
                                     {"mapped_host", "memory from CUDA that the host can access"},
                                     {"pool_host", "memory from CUDA that the host can access"}}) {
    EXPECT_THAT(on_one_line(output),
                HasSubstr(fmt::format("{} is {}", truth_in(output, name).value().address, memory)));
  }
}

TEST(CudaMemory, AGreenContextStandsForThePrimaryOne) {
  const RecordedCore core("green", {"MANY_GREENS=1"});
  const Json watched = report_in(lldb_live(
      memory_kinds(GpuNode({}), "green"), {"mpiwhy cuda --query --json"}, {"mpiwhy cuda --watch"}));
  for (const Json& rank : {core.rank(), watched.at("ranks").at(0)}) {
    const Json& contexts = rank.at("cuda").at("contexts");
    ASSERT_EQ(contexts.size(), 1U);
    EXPECT_EQ(contexts[0].at("primary"), true);
    EXPECT_EQ(contexts[0].at("current_on"), Json({rank.at("pid")}));
    EXPECT_EQ(contexts[0].at("creator").at("frame").at("function"), "make_green");
    EXPECT_EQ(rank.at("cuda").at("contexts_complete"), true);
  }
  EXPECT_THAT(core.text("plain"), HasSubstr("on " + uuid_of(0)));

  const Json ended = RecordedCore("green-ended").rank().at("cuda");
  EXPECT_THAT(ended.at("contexts"), IsEmpty());
  EXPECT_EQ(ended.at("contexts_complete"), true);
}

TEST(CudaMemory, OlderRecordsOpenWholeAndClaimNoMoreThanTheyKnow) {
  const RecordedCore kinds("every-kind");
  Json expected = kinds.rank().at("cuda");
  EXPECT_EQ(expected.at("contexts").at(0).at("allocated_bytes"), 2 * (2 << 20));
  expected["contexts"][0]["allocated_bytes"] = 7 * (2 << 20);  // Every block was the context's.
  kinds.make_old();
  EXPECT_EQ(kinds.rank().at("cuda"), expected);
  EXPECT_EQ(kinds.place("plain"), "device proved");
  EXPECT_THAT(kinds.text("plain"), HasSubstr("on " + uuid_of(0)));
  EXPECT_EQ(kinds.place("mapped_host"), "anonymous proved");

  const RecordedCore green("green");
  green.make_old();
  const Json cuda = green.rank().at("cuda");
  EXPECT_EQ(cuda.at("contexts").at(0).at("current_on"), nullptr);
  EXPECT_EQ(cuda.at("contexts_complete"), false);
  EXPECT_EQ(green.place("plain"), "device proved");
}

}  // namespace
}  // namespace mpiwhy::test
