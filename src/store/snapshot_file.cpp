#include "store/snapshot_file.h"

#include <simdjson.h>

#include <nlohmann/json.hpp>

#include "base/containers.h"
#include "base/error.h"
#include "base/rank_set.h"
#include "store/difference.h"
#include "store/large_communicators.h"
#include "store/migration.h"
#include "store/model_fields.h"
#include "store/relative.h"
#include "store/validation.h"

namespace mpiwhy {

namespace {

using difference::Json;
using difference::Parsed;

constexpr int kVersion = 1;

// In hexadecimal, with commas between. One that is the model's is left out.
std::string bases_text(const std::vector<std::uint64_t>& model,
                       const std::vector<std::uint64_t>& bases) {
  std::string text;
  for (std::size_t i = 0; i < bases.size(); ++i)
    text += i < model.size() && model[i] == bases[i] ? "," : fmt::format("{:x},", bases[i]);
  return text;
}

std::vector<std::uint64_t> bases_in(std::string_view text,
                                    const std::vector<std::uint64_t>& model) {
  std::vector<std::uint64_t> bases;
  bases.reserve(model.size());
  for (std::size_t end = 0; (end = text.find(',')) != std::string_view::npos;
       text.remove_prefix(end + 1))
    bases.push_back(end == 0 ? model.at(bases.size())
                             : parse_number(text.substr(0, end), 16).value());
  return bases;
}

// The same for ranks whose lists have the same lengths, so that little differs between them.
std::string kind_of(const Snapshot& process) {
  std::ptrdiff_t slots_read = 0;
  for (const Module& module : process.modules) {
    for (const Binding& each : module.bindings)
      slots_read += each.basis == Binding::Basis::kRead ? 1 : 0;
  }
  std::string kind = fmt::format("{} {}", process.modules.size(), slots_read);
  for (const Thread& thread : process.threads) {
    kind += fmt::format("|{}", thread.frames.size());
    const auto communicator = thread.mpi ? thread.mpi->communicator : nullptr;
    if (thread.mpi) kind += thread.mpi->name;
    if (communicator && !communicator->members.empty())
      kind += fmt::format(" {} {}", communicator->members.front(), communicator->members.size());
  }
  return kind;
}

}  // namespace

std::string encode_job(const Job& job) {
  Json notes;
  if (any_of(job.processes, &Snapshot::values)) notes["holds_values_and_source"] = true;
  difference::write(notes["absent"], {}, job.absent);
  difference::write(notes["unread"], {}, job.unread);
  std::string text = fmt::format("{}{},\"processes\":{},{}\n", kSnapshotMagic, kVersion,
                                 job.processes.size(), notes.dump().substr(1));
  std::map<std::size_t, RelativeSnapshot> models;  // the first of each kind, by its number
  std::map<std::string, std::size_t> by_kind;
  LargeCommunicatorWriter communicators;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    RelativeSnapshot process = relative(job.processes[index]);
    text += communicators.replace_in(process.process);
    const auto [kind, is_new] = by_kind.try_emplace(kind_of(process.process), index);
    const std::size_t like = is_new ? 0 : kind->second;
    const RelativeSnapshot& model = models[like];
    Json line;
    difference::write(line, model.process, process.process);
    line["bases"] = bases_text(model.bases, process.bases);
    if (index != 0) line["like"] = like;
    if (is_new) line["model"] = index;
    text += line.dump() + "\n";
    if (is_new) models[index] = std::move(process);
  }
  return text;
}

Job decode_job(std::string_view text, const std::string& source, SharingPool& pool) {
  const auto lines = split(text, "\r\n");
  const std::string_view after_magic = text.substr(std::min(kSnapshotMagic.size(), text.size()));
  const int version = parse_int(after_magic.substr(0, after_magic.find_first_of(",}"))).value_or(0);
  if (version > kVersion) {
    throw Error("is a snapshot of format {}, and this mpiwhy reads up to {}: use a later release",
                version, kVersion);
  }
  simdjson::dom::parser parser;
  const auto parse_line = [&](std::string_view line) -> Parsed {
    return parser.parse(line.data(), line.size());
  };
  Job job;
  std::size_t expected = 0;
  try {
    const Parsed head = parse_line(lines.at(0));
    expected = head["processes"];
    difference::read(head["absent"], job.absent);
    difference::read(head["unread"], job.unread);
  } catch (const std::exception&) {
    throw Error("is a snapshot whose first line is damaged or cut short");
  }
  if (expected > kLargestJob)
    throw Error("is a snapshot of over {} processes, which is more than is read", kLargestJob);
  std::map<std::size_t, RelativeSnapshot> models;
  LargeCommunicatorReader communicators;
  std::set<const Module*> sound_modules;  // lists that the pool holds
  job.processes.reserve(std::min(expected, lines.size()));
  for (const std::string_view text_of_line : std::span(lines).subspan(1)) {
    if (job.processes.size() == expected) break;  // A launcher may add lines of its own.
    try {
      const Parsed line = parse_line(text_of_line);
      if (communicators.take(line, pool.communicators())) continue;
      const auto like = line["like"].get_uint64();
      const auto model = line["model"].get_uint64();
      difference::expect(!like.error() || !model.error());
      RelativeSnapshot read = like.error() ? RelativeSnapshot() : models.at(like.value_unsafe());
      difference::read(line, read.process);
      read.bases = bases_in(line["bases"], read.bases);
      if (!model.error()) models[model.value_unsafe()] = read;
      Snapshot process = absolute(std::move(read));
      pool.share(process);
      communicators.restore_in(process);
      migrate(process);
      if (!sound_modules.contains(process.modules.data()) && !has_sound_modules(process)) continue;
      sound_modules.insert(process.modules.data());
      if (is_sound(process)) job.processes.push_back(std::move(process));
    } catch (const std::exception&) {
      continue;  // It is counted below.
    }
  }
  if (job.processes.size() < expected) {
    job.unread.push_back(
        {source, fmt::format("is damaged or cut short: it has lost {} of its {} processes",
                             expected - job.processes.size(), expected)});
  }
  if (communicators.has_lost_some())
    job.unread.push_back({source, "is damaged: it has lost a communicator, which is now unknown"});
  return job;
}

Job decode_job(std::string_view text, const std::string& source) {
  SharingPool pool;
  return decode_job(text, source, pool);
}

}  // namespace mpiwhy
