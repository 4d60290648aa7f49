// Checks against other tools: the loader's own trace, eu-stack, and the published JSON schema.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "base/text.h"
#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::HasSubstr;
using Use = std::pair<std::string, std::string>;  // a module and a symbol

bool is_allocator_symbol(std::string_view name) {
  const std::set<std::string_view> names = {
      "malloc", "calloc",   "realloc",           "reallocarray",
      "free",   "memalign", "posix_memalign",    "aligned_alloc",
      "valloc", "pvalloc",  "malloc_usable_size"};
  return names.contains(name) || name.starts_with("_Znw") || name.starts_with("_Zna") ||
         name.starts_with("_Zdl") || name.starts_with("_Zda");
}

// "PID: binding file USER [0] to PROVIDER [0]: normal symbol `NAME' [VERSION]"
std::map<Use, std::string> parse_bindings(const std::string& trace, const std::string& program) {
  std::multimap<Use, std::string> lines;
  for (const std::string_view line : split(trace, "\n")) {
    const auto words = split(line, " \t`'");
    if (words.size() < 11 || words[1] != "binding" || !is_allocator_symbol(words[10])) continue;
    lines.emplace(Use{real_path(std::string(words[3])), words[10]},
                  real_path(std::string(words[6])));
  }
  // A binding to a non-PIE program's PLT entry leads on to wherever the program's own leads.
  std::map<Use, std::string> bindings;
  for (const auto& [use, provider] : lines) {
    if (provider != program) bindings[use] = provider;
  }
  for (const auto& [use, provider] : lines) {
    const auto onward = bindings.find({program, use.second});
    if (provider == program && onward != bindings.end()) bindings[use] = onward->second;
  }
  return bindings;
}

class PythonWithMpi : public testing::TestWithParam<std::string> {
 protected:
  struct Observed {
    Json report;
    std::map<Use, std::string> traced;
  };

  static Observed observe(const Words& more_environment) {
    const Scratch scratch;
    const std::string python = real_path("/usr/bin/python3");
    Program rank(
        {{python, "-c",
          "from mpi4py import MPI; import decimal, sqlite3, ssl; print('ready', flush=True); "
          "input()"},
         Words{"LD_PRELOAD=" + GetParam(), "LD_DEBUG=bindings",
               "LD_DEBUG_OUTPUT=" + scratch / "trace", "OMPI_MCA_ess_singleton_isolated=1"} +
             more_environment});
    rank.wait_for("ready");
    const std::string pid = std::to_string(rank.pid());
    Observed observed{shell_report({"alloc", "-p", pid, "--only"}),
                      parse_bindings(read_whole_file(scratch / ("trace." + pid)).value(), python)};
    rank.type("\n");
    EXPECT_EQ(rank.finish().status, 0);
    return observed;
  }
};

TEST_P(PythonWithMpi, EveryProviderAgreesWithTheLoader) {
  const Observed lazy = observe({});
  // Binding everything at once shows what the slots that are still unbound would become.
  const auto truth = observe({"LD_BIND_NOW=1"}).traced;
  EXPECT_EQ(lazy.report["findings"], Json::array());
  EXPECT_EQ(lazy.report["unread"], Json::array());

  std::map<Use, std::string> reported;
  std::set<std::string> loaded;
  std::size_t unbound = 0;
  for (const Json& module : lazy.report["ranks"][0]["allocator"]["modules"]) {
    const std::string path = module["path"];
    loaded.insert(path);
    for (const auto& [symbol, provider] : module["providers"].items()) {
      reported[{path, symbol}] = provider;
      if (module["bindings"][symbol]["slot"] == "unbound") ++unbound;
      // The trace books the loader's own lookups under the program.
      const bool is_loader = path.find("/ld-linux") != std::string::npos;
      const auto expected = truth.find({is_loader ? real_path("/usr/bin/python3") : path, symbol});
      ASSERT_NE(expected, truth.end()) << path << " " << symbol;
      EXPECT_EQ(provider, expected->second) << path << " " << symbol;
    }
  }
  // Open MPI unloads the components that it does not choose, so only loaded modules count.
  for (const auto& [use, provider] : lazy.traced) {
    if (loaded.contains(use.first)) {
      EXPECT_EQ(reported[use], provider) << use.first << " " << use.second;
    }
  }
  EXPECT_GT(loaded.size(), 30);
  EXPECT_GT(unbound, 10);
  EXPECT_THAT(module_named(lazy.report["ranks"][0], "mpi4py")["providers"].dump() +
                  module_named(lazy.report["ranks"][0], "libmpi.so")["providers"]["malloc"].dump(),
              HasSubstr(GetParam().empty() ? "libc.so.6" : "libjemalloc"));
}

INSTANTIATE_TEST_SUITE_P(Preload, PythonWithMpi, testing::Values("", "libjemalloc.so.2"),
                         [](const auto& each) { return each.param.empty() ? "none" : "jemalloc"; });

TEST(Stacks, AgreeWithEuStack) {
  const Scratch scratch;
  const std::string program = sample("variants/stripped_pie_lazy/double_free");
  const Crashed crashed = crash(scratch, {program, "thread"});
  const std::string listing =
      run({{"eu-stack", "-q", "--core", crashed.core, "-e", program}}).output;
  std::map<int, Words> expected;
  int tid = 0;
  for (const std::string_view line : split(listing, "\n")) {
    const auto words = split(line, " :");
    if (words.at(0) == "TID") tid = parse_int(words.at(1)).value();
    if (line.starts_with('#'))
      expected[tid].push_back(fmt::format("{:#x}", parse_literal(words.at(1)).value()));
  }
  std::map<int, Words> found;
  const Json report = shell_report({crashed.core});
  for (const Json& thread : report["ranks"][0]["threads"]) {
    for (const Json& frame : thread["frames"]) found[thread["tid"]].push_back(frame["pc"]);
  }
  EXPECT_EQ(expected.size(), 2);
  EXPECT_EQ(found, expected);
}

TEST(Stacks, ShowInlinedCallsDemangledWithTheirLines) {
  const Scratch scratch;
  const Crashed crashed =
      crash(scratch, {sample("aligned_new")}, {"LD_PRELOAD=" + sample("libstandin.so")});
  const Json frames = shell_report({crashed.core})["ranks"][0]["threads"][0]["frames"];
  const auto inlined = std::find_if(frames.begin(), frames.end(), [](const Json& each) {
    return each["function"] == "solver::discard(solver::Tile*)";
  });
  ASSERT_NE(inlined, frames.end());
  const std::string source =
      read_whole_file(source_path("samples/allocator/aligned_new.cpp")).value();
  const auto line_of = [&](const char* text) {
    const std::string before = source.substr(0, source.find(text));
    return std::count(before.begin(), before.end(), '\n') + 1;
  };
  EXPECT_EQ((*inlined)["inlined"], true);
  EXPECT_EQ((*inlined)["line"], line_of("delete tile"));
  EXPECT_THAT((*inlined)["file"].dump(), HasSubstr("aligned_new.cpp"));
  EXPECT_EQ(inlined[1]["function"], "main");
  EXPECT_EQ(inlined[1]["line"], line_of("solver::discard("));
}

TEST(Stacks, FoldRecursionAndKeepItsCount) {
  const Scratch scratch;
  const Crashed crashed = crash(scratch, {sample("stack_overflow"), "recursion"});
  const Json thread = shell_report({crashed.core})["ranks"][0]["threads"][0];
  std::size_t folded = 0;
  for (const Json& frame : thread["frames"]) folded += frame["folded"].get<std::size_t>();
  EXPECT_GT(folded, 10000);
  EXPECT_LT(thread["frames"].size(), 20);
  EXPECT_EQ(thread["frames"].back()["function"], "_start");
}

TEST(Schema, DescribesEveryKeyThatIsWritten) {
  const Scratch scratch;
  const Launch mismatch{{sample("deepbind"), "plugin-frees", sample("libplugin.so")},
                        {"LD_PRELOAD=libjemalloc.so.2"}};
  const Crashed crashed = crash(scratch, {sample("double_free"), "thread"});
  const std::vector<Json> reports = {shell_report({crashed.core, "/nonexistent"}),
                                     shell_report({"/nonexistent"}),
                                     report_in(gdb_live(mismatch, {"mpiwhy --json"}))};
  expect_fits_schema(reports);
}

}  // namespace
}  // namespace mpiwhy::test
