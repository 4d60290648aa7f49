#include "job/remote/scheduler_client.h"

#include <pwd.h>
#include <unistd.h>

#include <filesystem>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<JobId> parse_job_id(std::string_view id) {
  JobId parsed{std::string(id.substr(0, id.find_first_of("[.@")))};
  id.remove_prefix(parsed.number.size());
  if (const std::size_t close = id.find(']'); id.starts_with('[') && close != std::string::npos) {
    parsed.index = id.substr(1, close - 1);
    id.remove_prefix(close + 1);
  }
  parsed.rest = id;
  if (!is_digits(parsed.number + parsed.index.value_or("")) || parsed.number.empty())
    return std::nullopt;
  return parsed;
}

std::optional<std::string> program_beside(const std::string& marker, const std::string& name) {
  const auto path = find_program(marker);
  return path ? find_program(name, std::filesystem::path(*path).parent_path()) : std::nullopt;
}

std::uint64_t uid_of_user(const std::string& name) {
  const passwd* user = getpwnam(name.c_str());
  return user != nullptr ? user->pw_uid : geteuid();
}

bool is_ours(const ScheduledJob& job) { return job.selector.uid.value_or(geteuid()) == geteuid(); }

Environment variables_with(WordList prefixes, const Environment& environment) {
  Environment found = environment;
  std::erase_if(found, [&](const auto& each) { return !lists_prefix_of(prefixes, each.first); });
  return found;
}

Words hosts_in_file(const Environment& environment, std::string_view name) {
  const std::string path = variable(environment, name).value_or("");
  std::error_code ignored;
  const std::string text =
      std::filesystem::is_regular_file(path, ignored) ? read_whole_file(path).value_or("") : "";
  Words hosts;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto words = split(line, " \t");
    if (!words.empty() && (hosts.empty() || hosts.back() != words[0])) hosts.emplace_back(words[0]);
  }
  return hosts;
}

std::vector<Way> then_ssh(const ScheduledJob& job, std::vector<Way> ways) {
  if (all_of(job.nodes, is_this_host) || !is_ours(job)) ways.clear();
  ways.emplace_back([](const Words& hosts) { return routes_over_ssh(hosts); });
  return ways;
}

JobNotReadable job_has_ended() {
  return JobNotReadable("has ended. Give mpiwhy its log, or next time use mpiwhy run");
}

JobNotReadable job_is_not_running(std::string_view state) {
  return JobNotReadable("is not running, but {}", state);
}

JobNotReadable job_is_an_array(std::string_view one_task) {
  return JobNotReadable("is an array: name one of its tasks, as in --job {}",
                        shell_word(std::string(one_task)));
}

}  // namespace mpiwhy
