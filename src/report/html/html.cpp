#include "report/html/html.h"

#include <array>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "report/html/page_data.h"
#include "report/html/sections.h"
#include "report/text/text.h"
#include "report/views/views.h"

namespace mpiwhy {
namespace {

using html::Markup;

struct Section {
  std::string_view id;
  std::string_view link;
  std::string_view heading;
  Markup content;
};

// A content security policy needs the hash in base 64: two digits for three hexadecimal ones.
std::string base64_of(std::string_view sha256) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string padded = std::string(sha256) + "00";
  std::string text;
  for (std::size_t at = 0; at < sha256.size(); at += 3) {
    const std::uint64_t bits = parse_number(padded.substr(at, 3), 16).value();
    text += {kDigits[bits >> 6U], kDigits[bits & 0x3fU]};
  }
  text.back() = '=';
  return text;
}

std::string source_of(const Snapshot& process) {
  if (!process.was_read()) return "from a job log";
  if (process.is_check) return "checked before a run";
  if (process.from_file) return "from saved snapshots";
  if (process.from_core) return "from cores";
  return "live, " + counted(process.samples, "sample");
}

// What was read: "solver", "4 ranks", "2 nodes", "live, 4 samples".
std::vector<std::string> facts_of(const Diagnosis& job) {
  if (job.processes.empty()) return {};
  std::vector<std::string> facts;
  const Snapshot& first = job.processes.front();
  for (const Module& module : first.modules) {
    if (module.is_program) facts.emplace_back(base_name(module.path));
  }
  if (!first.job.empty()) facts.push_back("job " + first.job);
  std::set<std::string_view> hosts;
  std::size_t ranks = 0;
  for (const Snapshot& process : job.processes) {
    if (process.host) hosts.insert(*process.host);
    if (process.rank) ++ranks;
  }
  if (ranks != 0) {
    const bool lacks_some = first.size && ranks < static_cast<std::size_t>(*first.size);
    facts.push_back(lacks_some ? fmt::format("{} of {} ranks", ranks, *first.size)
                               : counted(ranks, "rank"));
  }
  if (const std::size_t others = job.processes.size() - ranks; others != 0)
    facts.push_back(fmt::format("{} {}", others, others == 1 ? "process" : "processes"));
  if (!hosts.empty()) facts.push_back(counted(hosts.size(), "node"));
  facts.push_back(source_of(first));
  if (any_of(job.processes, &Snapshot::values))
    facts.emplace_back("holds the program's values and source text");
  return facts;
}

Markup head_of(std::string_view title) {
  Markup head;
  head.add("<meta charset=utf-8>\n");
  head.add(
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; base-uri 'none'; "
      "form-action 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'\">\n",
      base64_of(html::kStyle.sha256), base64_of(html::kScript.sha256));
  head.add("<meta name=viewport content='width=device-width, initial-scale=1'>\n");
  head.add("<meta name=color-scheme content='light dark'>\n");
  head.add("<title>mpiwhy: {}</title>\n", title);
  return head;
}

Markup banner_of(const Diagnosis& job, const PageOrigin& origin,
                 std::span<const Section> sections) {
  Markup banner;
  banner.add("<header><b class=brand>mpiwhy</b> <ul class=facts>");
  for (const std::string& fact : facts_of(job)) banner.add("<li>{}</li>", fact);
  if (!origin.date.empty()) banner.add("<li id=date>written {}</li>", origin.date);
  if (!origin.version.empty()) banner.add("<li id=version>mpiwhy {}</li>", origin.version);
  banner.add("</ul><nav aria-label=Sections>");
  for (const Section& section : sections) {
    if (!section.content.text().empty())
      banner.add("<a href='#{}'>{}</a> ", section.id, section.link);
  }
  banner.add("<button id=copy class=scripted hidden>Copy verdict</button> ");
  banner.add("<button id=theme class=scripted hidden>Theme</button></nav></header>\n");
  return banner;
}

}  // namespace

std::string render_html(const Diagnosis& job, const PageOrigin& origin) {
  View& view = !job.processes.empty() && job.processes.front().is_check ? check_view : why_view;
  Document verdict(Detail::kPage);
  Document for_ticket;
  view(verdict, job);
  view(for_ticket, job);
  const std::vector<RankEntry> entries = rank_entries(job);
  const std::array<Section, 6> sections = {{
      {"verdict", "Verdict", "", html::verdict_section(verdict, print_text(for_ticket))},
      {"waits", "Waits", "Who waits for whom", html::waits_section(job, entries)},
      {"stacks", "Stacks", "Merged stacks", html::stacks_section(job, entries)},
      {"ranks", "Ranks", "Ranks by node", html::map_section(job, entries)},
      {"allocators", "Allocators", "Allocators", html::allocators_section(job)},
      {"gpus", "GPUs", "GPUs", html::gpus_section(job)},
  }};
  std::string page = fmt::format(
      "<!doctype html>\n<html lang=en>\n<head>\n{}<style>{}</style>\n</head>\n<body>\n{}<main>\n",
      head_of(verdict.title).text(), html::kStyle.text, banner_of(job, origin, sections).text());
  for (const auto& [id, link, heading, content] : sections) {
    if (content.text().empty()) continue;
    page += fmt::format("<section id={}>{}\n{}</section>\n", id,
                        heading.empty() ? "" : fmt::format("<h2>{}</h2>", heading), content.text());
  }
  return page + fmt::format("</main>\n<script>{}</script>\n</body>\n</html>\n", html::kScript.text);
}

}  // namespace mpiwhy
