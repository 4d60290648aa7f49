// Every view, on text that tries to be more than text, and the page on jobs that lack most things.
#include <gmock/gmock.h>

#include "base/text.h"
#include "diagnose/diagnose.h"
#include "report/document.h"
#include "report/html/html.h"
#include "report/report.h"
#include "synthetic_job.h"

namespace mpiwhy {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::vector<std::string> kControls = {
    "\x1b[2J",      "\x1b]0;title\a", "\r",   "\x7f",     "\x9b",         "\xc2\x9b",
    "\xe2\x80\xae", "\xe2\x81\xa6",   "\xff", "\xc0\xaf", "\xed\xa0\x80", std::string(1, '\0')};
const std::vector<std::string> kMarkup = {"<x>", "</script><x", "<!--", "' x='", "\" x=\"", "&x;"};

// Into every string that a target chooses.
Diagnosis spoiled(std::string_view shape, const std::string& text) {
  Diagnosis job{synthetic_job(shape, 4)};
  const auto spoil = [&](std::optional<std::string>& each) {
    if (each) *each += text;
  };
  for (Snapshot& process : job.processes) {
    process.source += text;
    spoil(process.host);
    for (Module& module : process.modules.edit()) module.path += text;
    for (Thread& thread : process.threads) {
      spoil(thread.name);
      if (thread.wait) spoil(thread.wait->symbol);
      for (Frame& frame : thread.frames.edit()) {
        for (auto* each : {&frame.function, &frame.module, &frame.file}) spoil(*each);
      }
    }
    if (process.crash) process.crash->abort_message = text;
    if (!process.cuda) continue;
    for (CudaContext& context : process.cuda->contexts) spoil(context.gpu.uuid);
  }
  job.unread = {{text, text}};
  return diagnose(std::move(job));
}

TEST(Views, TextFromATargetStaysText) {
  const std::string text = "{}" + join(kMarkup, "") + join(kControls, "|") + "\xe2\x82";
  for (const std::string_view shape : {"ring", "locks", "crashes", "gpus"}) {
    SCOPED_TRACE(shape);
    const Diagnosis job = spoiled(shape, text);
    const std::string page = render_html(job);
    for (const std::string& markup : kMarkup) EXPECT_THAT(page, Not(HasSubstr(markup)));
    EXPECT_THAT(page, HasSubstr("&lt;/script&gt;&lt;x"));
    std::vector<std::string> views = {page, render_json(job, false)};
    for (const auto render :
         {render_why, render_ranks, render_threads, render_alloc, render_cuda, render_verdict}) {
      for (const bool all : {false, true}) views.push_back(render(job, {false, 60, all}));
    }
    const auto is_plain = [](char each) { return each == '\n' || (each >= ' ' && each <= '~'); };
    for (const std::string& view : views)
      EXPECT_TRUE(std::all_of(view.begin(), view.end(), is_plain)) << printable(view);
    EXPECT_THAT(render_threads(job, {}), HasSubstr(R"(\x1b[2J|\x1b]0;title\x07|\x0d)"));
  }
}

TEST(Views, TheUsersOwnFrameIsShownHoweverDeepTheLibraryGoes) {
  Diagnosis job{synthetic_job("crashes", 4)};
  job.processes.resize(1);
  Snapshot& process = job.processes.front();
  std::vector<Frame>& frames = process.threads.front().frames.edit();
  Frame own = *process.responsible_frame();
  own.depth = 0;
  own.function =
      "save(std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >)";
  Frame header = own;
  header.function = "std::call_once()";
  header.file = "/usr/include/c++/12/mutex";
  header.inlined = true;
  frames.assign(30, header);
  frames.push_back(own);
  process.crash->frame = header;
  job = diagnose(job);
  const std::string text = render_why(job, {});
  EXPECT_THAT(text, testing::ContainsRegex(R"(\.\.\. [0-9]+ frames
  save\(std::string\))"));
}

TEST(Views, OtherScriptsAreLeftAlone) {
  const std::string name = "L\u00f6ser \u6c42\u89e3 \u05e9\U0001f600";
  EXPECT_EQ(printable(name), name);
  EXPECT_THAT(render_html(spoiled("ring", name)), HasSubstr(name));
  EXPECT_EQ(shortened("\u6c42\u89e3\u6c42\u89e3", 8), "\u6c42...");
}

TEST(Views, EachByteOfWhatIsNoCharacterIsShown) {
  EXPECT_EQ(printable("\xe2\x80\xae|\xc0\xaf|\xf4\x90\x80\x80|\xe2\x82|\x9b"),
            R"(\xe2\x80\xae|\xc0\xaf|\xf4\x90\x80\x80|\xe2\x82|\x9b)");
}

TEST(HtmlPage, SaysWhyNothingWasRead) {
  Diagnosis job;
  job.unread = {{"core.7", "is no core"}};
  const std::string page = render_html(job);
  EXPECT_THAT(page, HasSubstr("<h1>Nothing could be read</h1>"));
  EXPECT_THAT(page, HasSubstr("<b>core.7</b> is no core"));
  EXPECT_THAT(page, Not(HasSubstr("id=ranks")));
}

TEST(HtmlPage, NeedsNoThreadsModulesOrRanks) {
  Diagnosis job;
  job.processes.resize(2);
  for (Snapshot& process : job.processes) process.log.emplace();
  job.processes[0].rank = 5;
  job = diagnose(job);
  const std::string page = render_html(job);
  EXPECT_THAT(page, HasSubstr("2 only named in a log"));
  for (const char* section : {"id=waits", "id=stacks", "id=allocators", "id=gpus"})
    EXPECT_THAT(page, Not(HasSubstr(section)));
}

TEST(HtmlPage, ACrashComesWithItsCauseAndItsStack) {
  const std::string page = render_html(spoiled("crashes", ""));
  EXPECT_THAT(page, HasSubstr("<h1>Ranks 0-3 of 4 died of SIGSEGV in Grid::relax()"));
  EXPECT_THAT(page, HasSubstr("<code>null-dereference</code>"));
  EXPECT_THAT(page, HasSubstr("<pre tabindex=0>Grid::relax(int) at grid.cpp:210"));
}

TEST(HtmlPage, ARankWithAnotherAllocatorGetsATableOfItsOwn) {
  Diagnosis job{synthetic_job("ring", 4)};
  std::vector<Module>& modules = job.processes[2].modules.edit();
  modules[1].allocator.emplace();
  for (Module& module : modules) {
    if (module.bindings.size() > 1) module.bindings[1] = {"free", 1, 1, Binding::Reason::kPreload};
  }
  job = diagnose(job);
  const std::string page = render_html(job);
  EXPECT_LT(page.find("<h3>Rank 2 of 4"), page.find("<h3>Ranks 0-1,3 of 4</h3>"));
  EXPECT_THAT(page, HasSubstr("<h3>Ranks 0-1,3 of 4</h3>"));
  EXPECT_THAT(page, HasSubstr("libmpi.so.12, put first by LD_PRELOAD <b class='tag odd'>"));
}

}  // namespace
}  // namespace mpiwhy
