// A way to start a command on other nodes: through srun, mpirun, pdsh or ssh.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/environment.h"
#include "known/launchers.h"

namespace mpiwhy {

using Words = std::vector<std::string>;

// How a command's environment differs from ours.
struct EnvironmentChanges {
  WordList dropped;  // prefixes of the variables that would override its options
  WordList kept;     // the exceptions
  Environment set;
};

struct Route {
  Words prefix;
  Words hosts;  // the hosts that the prefix should reach, if known

  EnvironmentChanges environment;
  bool is_direct = false;  // The prefix is known to execute the words after it as they are.
  // The command's output would go to the job's own, so the collector answers in a file.
  bool answers_in_file = false;

  bool must_not_be_killed() const;

  // The prefix and then `remote`, quoted if a shell will see it. Throws if a word needs quoting and
  // the launcher is unknown.
  Words command(const Words& remote) const;
};

// Splits at spaces, with quotes and backslashes as in a shell, but expands nothing. Throws.
Words split_command(std::string_view text);

bool is_ssh(std::string_view program);

// The index of the host in an ssh command line.
std::optional<std::size_t> ssh_destination(const Words& words);

// "n[1-3,07],login" is five hosts.
Words expand_hosts(std::string_view list);

// The hosts that a command line of mpirun or pdsh names. A host file is looked for under `folder`.
Words hosts_named_in(const Words& words, const std::string& folder);

// Whether the prefix is a remote shell, such as ssh or pdsh, that names no host.
bool lacks_hosts(const Words& prefix);

// `hosts` are used only if the prefix lacks hosts.
std::vector<Route> routes_through(const Words& prefix, const Words& hosts);

// One for each host: ssh, followed by `wrapper`; or no launcher at all for this machine.
std::vector<Route> routes_over_ssh(const Words& hosts, const Words& wrapper = {});

// Whether a command can be given this name without taking it for an option or a shell's words.
bool is_host_name(std::string_view name);

bool is_this_host(std::string_view name);

bool is_same_host(std::string_view a, std::string_view b);

}  // namespace mpiwhy
