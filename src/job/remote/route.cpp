#include "job/remote/route.h"

#include <filesystem>
#include <set>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxHosts = 1 << 17;

constexpr std::string_view kSshOptionsWithValue = "BbcDEeFIiJLlmOoPpQRSWw";

bool is_plain(std::string_view word) {
  return all_of(word, [](char each) {
    return std::isalnum(static_cast<unsigned char>(each)) != 0 ||
           contains(std::string_view("/._+-"), each);
  });
}

std::string in_quotes(std::string_view word) {
  std::string text = "'";
  for (const char letter : word)
    text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

// The launcher may stand behind a wrapper, such as timeout or sshpass.
template <typename Test>
std::optional<std::size_t> find_program_in(const Words& words, Test test) {
  const std::string* word =
      find_first(words, [&](const std::string& each) { return test(base_name(each)); });
  return word != nullptr ? std::optional<std::size_t>(word - words.data()) : std::nullopt;
}

bool is_remote_shell(std::string_view program) {
  return launcher_of_program(program).is_remote_shell();
}

// The row of a program like pdsh in the command, or null.
const RemoteStart* parallel_shell_in(const Words& words) {
  for (const std::string& word : words) {
    const RemoteStart& start = launcher_of_program(base_name(word)).remote;
    if (start.kind == RemoteStart::Kind::kShellOnListed) return &start;
  }
  return nullptr;
}

// The name "mpirun" does not tell the launcher, so the options of every row count.
bool is_option(WordList RemoteStart::*column, std::string_view word) {
  return find_launcher([&](const Launcher& row) { return lists_word(row.remote.*column, word); }) !=
         nullptr;
}

// Brackets that hold no ranges stay as they are.
void expand(const std::string& pattern, Words& hosts) {
  const std::size_t open = pattern.find('[');
  const std::size_t close = pattern.find(']', open);
  if (hosts.size() >= kMaxHosts)
    throw Error("names over {} hosts, which is more than is read", kMaxHosts);
  if (close == std::string::npos || close == open + 1) return hosts.push_back(pattern);
  for (const std::string_view range :
       split(std::string_view(pattern).substr(open + 1, close - open - 1), ",")) {
    const std::string_view digits = range.substr(0, range.find('-'));
    const auto first = parse_number(digits);
    const auto last = parse_number(range.substr(range.find('-') + 1));
    if (!first || !last || *first > *last) return hosts.push_back(pattern);
    for (std::uint64_t step = 0; step <= *last - *first; ++step)
      expand(fmt::format("{}{:0{}}{}", pattern.substr(0, open), *first + step, digits.size(),
                         pattern.substr(close + 1)),
             hosts);
  }
}

}  // namespace

bool is_ssh(std::string_view program) {
  return launcher_of_program(program).remote.kind == RemoteStart::Kind::kShellOnHost;
}

bool Route::must_not_be_killed() const {
  return any_of(prefix, [](const std::string& word) {
    return launcher_of_program(base_name(word)).remote.must_not_be_killed;
  });
}

Words Route::command(const Words& remote) const {
  const bool has_shell = !is_direct && find_program_in(prefix, is_remote_shell);
  const bool has_no_shell = is_direct || (!has_shell && find_program_in(prefix, is_launcher));
  Words words = prefix;
  for (const std::string& word : remote) {
    if (!is_plain(word) && !has_shell && !has_no_shell) {
      throw Error(
          "the path {} has special characters, and it is unknown whether this launcher passes it "
          "through a shell: install mpiwhy under a plainer path",
          word);
    }
    words.push_back(is_plain(word) || has_no_shell ? word : in_quotes(word));
  }
  return words;
}

Words split_command(std::string_view text) {
  Words words;
  bool is_in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    if (letter == quote || (quote == 0 && (letter == '\'' || letter == '"'))) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter == '\\' && quote != '\'' && at + 1 < text.size() ? text[++at] : letter;
    }
  }
  if (quote != 0) throw Error("--launcher has a quote that is not closed");
  if (words.empty()) throw Error("--launcher is empty");
  return words;
}

std::optional<std::size_t> ssh_destination(const Words& words) {
  for (std::size_t i = find_program_in(words, is_ssh).value_or(words.size()) + 1; i < words.size();
       ++i) {
    if (!words[i].starts_with('-')) return i;
    if (words[i].find_first_of(kSshOptionsWithValue) == words[i].size() - 1) ++i;
  }
  return std::nullopt;
}

Words expand_hosts(std::string_view list) {
  Words hosts;
  std::string pattern;
  bool is_in_brackets = false;
  for (const char letter : list) {
    is_in_brackets = letter == '[' || (is_in_brackets && letter != ']');
    if (letter != ',' || is_in_brackets) {
      pattern += letter;
    } else if (!pattern.empty()) {
      expand(std::exchange(pattern, ""), hosts);
    }
  }
  if (!pattern.empty()) expand(pattern, hosts);
  return hosts;
}

Words hosts_named_in(const Words& words, const std::string& folder) {
  Words hosts;
  std::set<std::string> seen;
  const auto add = [&](std::string_view entry) {
    // pdsh writes "ssh:user@host", and mpirun "host:4".
    if (entry.starts_with("ssh:")) entry.remove_prefix(4);
    entry.remove_prefix(entry.find('@') + 1);
    const std::string host(entry.substr(0, entry.find_first_of(": \t#")));
    if (is_host_name(host) && seen.insert(host).second) hosts.push_back(host);
  };
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    if (is_option(&RemoteStart::host_list_options, words[i])) {
      for (const std::string& entry : expand_hosts(words[i + 1])) add(entry);
    } else if (std::error_code ignored; is_option(&RemoteStart::host_file_options, words[i])) {
      const std::filesystem::path path = std::filesystem::path(folder) / words[i + 1];
      const std::string text =
          std::filesystem::is_regular_file(path, ignored) ? read_whole_file(path).value_or("") : "";
      for (const std::string_view line : split(text, "\r\n")) add(trim(line));
    }
  }
  return hosts;
}

bool lacks_hosts(const Words& prefix) {
  if (const RemoteStart* shell = parallel_shell_in(prefix)) {
    return !any_of(prefix, [&](const std::string& word) {
      return lists_prefix_of(shell->host_list_options, word) ||
             lists_prefix_of(shell->host_group_options, word);
    });
  }
  return !find_program_in(prefix, is_launcher) && find_program_in(prefix, is_ssh) &&
         !ssh_destination(prefix);
}

std::vector<Route> routes_through(const Words& prefix, const Words& hosts) {
  const RemoteStart* shell = parallel_shell_in(prefix);
  const bool is_many = shell != nullptr || find_program_in(prefix, is_launcher);
  if (!lacks_hosts(prefix)) {
    const auto host = is_many ? std::nullopt : ssh_destination(prefix);
    if (!host) return {{prefix, hosts_named_in(prefix, ".")}};
    // ssh takes one host, but "ssh n[1-4]" is too handy to refuse.
    std::vector<Route> routes;
    const Words named = expand_hosts(prefix[*host]);
    const auto is_bad = [](const std::string& each) {
      return contains(each, '[') && !contains(each, ':');
    };
    if (named.empty() || find_first(named, is_bad) != nullptr)
      throw Error("cannot be reached: '{}' is no list of hosts, such as node[01-04,07]",
                  prefix[*host]);
    for (const std::string& each : named) {
      routes.push_back({prefix, {each.substr(each.find('@') + 1)}});
      routes.back().prefix[*host] = each;
    }
    return routes;
  }
  std::vector<Route> routes;
  for (const std::string& host : hosts) {
    routes.push_back({prefix, {host}});
    if (shell != nullptr)
      routes.back().prefix.emplace_back(split(shell->host_list_options, " ").at(0));
    routes.back().prefix.push_back(host);
  }
  return routes;
}

std::vector<Route> routes_over_ssh(const Words& hosts, const Words& wrapper) {
  std::vector<Route> routes;
  for (const std::string& host : hosts) {
    if (is_this_host(host)) {
      routes.push_back({.prefix = {"env"}, .hosts = {host}, .is_direct = true});
      continue;
    }
    routes.push_back({{"ssh", "-x", "-o", "BatchMode=yes", host}, {host}});
    routes.back().prefix = routes.back().command(wrapper);
  }
  return routes;
}

bool is_host_name(std::string_view name) {
  return !name.empty() && is_plain(name) && !name.starts_with('-');
}

bool is_this_host(std::string_view name) {
  return name == "localhost" || is_same_host(name, procfs::host_name());
}

bool is_same_host(std::string_view a, std::string_view b) {
  const auto is_short_for = [](std::string_view x, std::string_view y) {
    return x == y.substr(0, y.find('.'));
  };
  return a == b || is_short_for(a, b) || is_short_for(b, a);
}

}  // namespace mpiwhy
