#include "inspect/cuda/node_survey.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/channel.h"
#include "base/child.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// Without persistence mode, NVML brings up each idle GPU in turn. That is slow, but no hang.
constexpr auto kStepDeadline = std::chrono::seconds(5);
constexpr auto kSurveyDeadline = std::chrono::seconds(12);  // less than a rank may take

void set_field(Gpu& gpu, std::string_view key, std::string_view value) {
  // Without permission to open the GPU, the kernel shows question marks.
  if (value.empty() || value.find('?') != std::string_view::npos) return;
  if (key == "uuid" || key == "GPU UUID") gpu.uuid = value;
  if (key == "model" || key == "Model") gpu.model = value;
  if (key == "pci" || key == "Bus Location") gpu.pci = pci_address(value);
  if (key == "minor" || key == "Device Minor") gpu.minor = parse_int(value);
  if (key == "total") gpu.total_memory = parse_number(value);
  if (key == "used") gpu.used_memory = parse_number(value);
  if (key == "processes") gpu.processes = parse_int(value);
}

Gpu parse_gpu(std::string_view text, char separator) {
  Gpu gpu;
  for (const std::string_view line : split(text, "\n")) {
    const std::size_t at = line.find(separator);
    if (at != std::string_view::npos) set_field(gpu, line.substr(0, at), trim(line.substr(at + 1)));
  }
  return gpu;
}

// The job's preloads must not be loaded into the helper.
std::vector<std::string> helper_environment() {
  std::vector<std::string> environment;
  for (char** each = environ; *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with("LD_PRELOAD=")) environment.emplace_back(*each);
  }
  return environment;
}

// False if NVML hangs, or is too slow.
bool ask_nvml(NodeSurvey& survey) {
  const Child helper({installed_path("libexec/mpiwhy/mpiwhy-nvml")}, helper_environment());
  const auto end = Clock::now() + kSurveyDeadline;
  auto deadline = Clock::now() + kStepDeadline;
  Channel channel(helper.socket(), [&] { return Clock::now() > deadline; });
  while (const auto message = channel.receive()) {
    deadline = std::min(Clock::now() + kStepDeadline, end);
    const auto& [verb, payload] = *message;
    const auto fields = split(payload, " ");
    if (verb == "done") return true;
    if (verb == "problem") add_once(survey.problems, payload);
    if (verb == "denied") ++survey.denied_gpus;
    if (verb == "gpu") survey.gpus.push_back(parse_gpu(payload, '='));
    if (verb == "client" && fields.size() == 3 && !survey.gpus.empty()) {
      survey.clients.push_back({parse_int(fields[0]).value_or(0), survey.gpus.size() - 1,
                                parse_number(fields[1]), fields[2] == "1"});
    }
  }
  if (Clock::now() <= deadline) throw Error("crashed");
  survey.problems.push_back(
      deadline == end
          ? fmt::format("had described only {} after {} seconds: idle GPUs are slow to start "
                        "without persistence mode",
                        counted(survey.gpus.size(), "GPU"), kSurveyDeadline.count())
          : fmt::format(
                "did not answer in {} seconds: idle GPUs are slow to start without "
                "persistence mode; if nvidia-smi does not answer either, a GPU or its driver hangs",
                kStepDeadline.count()));
  return false;
}

std::vector<Gpu> gpus_in_proc(int pid) {
  std::vector<Gpu> gpus;
  for (const std::string& root : {fmt::format("/proc/{}/root", pid), std::string()}) {
    std::error_code error;
    fs::directory_iterator entry(root + "/proc/driver/nvidia/gpus", error);
    for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
      // In another mount namespace anything may lie there, and a pipe would block us.
      const fs::path file = entry->path() / "information";
      std::error_code ignored;
      if (!fs::is_regular_file(file, ignored)) continue;
      const Gpu gpu = parse_gpu_information(read_whole_file(file).value_or(""));
      if (gpu.is_named()) gpus.push_back(gpu);
    }
    if (!gpus.empty()) break;
  }
  return gpus;
}

void sort_gpus(NodeSurvey& survey) {
  const std::vector<Gpu> before = survey.gpus;
  std::stable_sort(survey.gpus.begin(), survey.gpus.end(),
                   [](const Gpu& a, const Gpu& b) { return a.pci < b.pci; });
  for (NodeSurvey::Client& client : survey.clients) {
    const auto is_earlier = [&](const Gpu& each) {
      const Gpu& own = before[client.gpu];
      return each.pci < own.pci || (each.pci == own.pci && &each < &own);
    };
    client.gpu = std::count_if(before.begin(), before.end(), is_earlier);
  }
}

// /proc cannot tell: with hidepid, it lacks other users' processes.
bool is_foreign(const NodeSurvey::Client& client) {
  return client.pid <= 0 || (getpgid(client.pid) < 0 && errno == ESRCH);
}

NodeSurvey take_survey(int pid) {
  NodeSurvey survey;
  bool may_hang = false;
  try {
    may_hang = !ask_nvml(survey);
  } catch (const Error& error) {
    survey.problems.emplace_back(error.what());
  }
  if (survey.gpus.empty() && survey.denied_gpus != 0)
    survey.problems.emplace_back("has no permission to open any GPU");
  // The kernel's files wait for the same lock as NVML does.
  if (survey.gpus.empty() && !may_hang) survey.gpus = gpus_in_proc(pid);
  sort_gpus(survey);
  survey.has_foreign_pids = any_of(survey.clients, is_foreign);
  return survey;
}

}  // namespace

const NodeSurvey& LazySurvey::get(int pid) {
  std::call_once(taken_, [&] { survey_ = take_survey(pid); });
  return survey_;
}

Gpu parse_gpu_information(std::string_view text) { return parse_gpu(text, ':'); }

std::optional<std::string> pci_address(std::string_view text) {
  std::vector<std::uint64_t> parts;
  for (const std::string_view part : split(text, ":.")) {
    if (const auto number = parse_number(part, 16)) parts.push_back(*number);
  }
  if (parts.size() != 4) return std::nullopt;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", parts[0], parts[1], parts[2], parts[3]);
}

}  // namespace mpiwhy
