// Prints a synthetic job.
//
//   mpiwhy-scale                              lists the shapes
//   mpiwhy-scale SHAPE RANKS wire             what the collectors of its nodes would send
//   mpiwhy-scale SHAPE RANKS snapshot         the job, as --save writes it
//   mpiwhy-scale SHAPE RANKS why|ranks|html   that view
#include "base/error.h"
#include "base/text.h"
#include "diagnose/diagnose.h"
#include "job/remote/wire.h"
#include "report/html/html.h"
#include "report/report.h"
#include "store/snapshot_file.h"
#include "synthetic_job.h"

namespace mpiwhy {
namespace {

constexpr TextStyle kScreen = {false, 100, false};

std::string collector_output(std::string_view shape, int size) {
  std::string text;
  for_each_synthetic_node(shape, size, [&](const Job& node) {
    const std::string name = fmt::format("synthetic{:06}", *node.processes.front().rank);
    const std::string id = random_id();
    for (std::string& piece : pack(encode_job(node)))
      text += WireLine{id, name, WireLine::kData, std::move(piece)}.encode();
    text += WireLine{id, name, WireLine::kEnd, std::to_string(node.processes.size())}.encode();
  });
  return text;
}

std::string output_for(const std::vector<std::string_view>& words) {
  std::string shapes;
  for (const std::string_view shape : synthetic_shapes()) shapes += fmt::format("{}\n", shape);
  if (words.empty()) return shapes;
  if (words.size() != 3)
    throw Error("usage: mpiwhy-scale [SHAPE RANKS wire|snapshot|why|ranks|html]");
  const int size = parse_int(words[1]).value_or(0);
  if (words[2] == "wire") return collector_output(words[0], size);
  Job read = synthetic_job(words[0], size);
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
