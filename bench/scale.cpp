// Merges and diagnoses a synthetic job, and prints what that took, or one of its views.
//
//   mpiwhy-scale                              lists the shapes
//   mpiwhy-scale SHAPE RANKS                  milliseconds of CPU time, megabytes and lines
//   mpiwhy-scale SHAPE RANKS why|ranks|html   that view
//   mpiwhy-scale SHAPE RANKS snapshot         the job, as --save writes it
#include <sys/resource.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "report/html/html.h"
#include "report/report.h"
#include "store/snapshot_file.h"
#include "synthetic_job.h"

namespace mpiwhy {
namespace {

constexpr TextStyle kScreen = {false, 100, false};

double cpu_milliseconds() { return static_cast<double>(std::clock()) * 1000 / CLOCKS_PER_SEC; }

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

std::string measure(Job read) {
  const double snapshots = peak_megabytes();
  const double start = cpu_milliseconds();
  const Diagnosis job = diagnose(std::move(read));
  const std::string why = render_why(job, kScreen);
  const std::string ranks = render_ranks(job, kScreen);
  const double time = cpu_milliseconds() - start;
  return fmt::format("{:.1f} {:.0f} {:.0f} {} {} {}\n", time, snapshots, peak_megabytes(),
                     std::count(why.begin(), why.end(), '\n'),
                     std::count(ranks.begin(), ranks.end(), '\n'),
                     job.findings.empty() ? "none" : job.findings.front().id);
}

std::string output_for(const std::vector<std::string_view>& words) {
  std::string shapes;
  for (const std::string_view shape : synthetic_shapes()) shapes += fmt::format("{}\n", shape);
  if (words.empty()) return shapes;
  if (words.size() < 2) throw Error("usage: mpiwhy-scale [SHAPE RANKS [why|ranks|html|snapshot]]");
  Job read = synthetic_job(words[0], parse_int(words[1]).value_or(0));
  if (words.size() == 2) return measure(std::move(read));
  if (words[2] == "snapshot") return encode_job(read);
  const Diagnosis job = diagnose(std::move(read));
  if (words[2] == "why") return render_why(job, kScreen);
  if (words[2] == "ranks") return render_ranks(job, kScreen);
  if (words[2] == "html") return render_html(job);
  throw Error("there is no view '{}'", words[2]);
}

}  // namespace
}  // namespace mpiwhy

int main(int argc, char** argv) {
  try {
    fmt::print("{}", mpiwhy::output_for({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpiwhy-scale: %s\n", error.what());
    return 2;
  }
}
