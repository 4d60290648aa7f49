// A way to start a command on other nodes: through srun, mpirun, pdsh or ssh.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "known/launchers.h"

namespace mpiwhy {

using Words = std::vector<std::string>;

struct Route {
  Words prefix;
  Words hosts;  // that it is to reach, if that is known

  // The scheduler whose on_every_node command the prefix is; otherwise an empty one.
  const Scheduler* scheduler = &kUnknownLauncher.scheduler;

  // The prefix and the command, quoted if a shell will see it. Throws if that cannot be told.
  Words command(const Words& remote) const;
};

// Splits at spaces, with quotes and backslashes as in a shell, but expands nothing. Throws.
Words split_command(std::string_view text);

// Of an ssh command line, the index of the host.
std::optional<std::size_t> ssh_destination(const Words& words);

// "n[1-3,07],login" is five hosts.
Words expand_hosts(std::string_view list);

// Those that a command line of mpirun or pdsh names. A host file is looked for under `folder`.
Words hosts_named_in(const Words& words, const std::string& folder);

// Whether it is ssh or pdsh, and names no host.
bool lacks_hosts(const Words& prefix);

// A prefix that lacks hosts gets these.
std::vector<Route> routes_through(const Words& prefix, const Words& hosts);

bool is_same_host(std::string_view a, std::string_view b);

}  // namespace mpiwhy
