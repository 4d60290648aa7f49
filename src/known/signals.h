// What a signal's number alone says.
#pragma once

#include <csignal>

namespace mpiwhy {

// A process's own code raises these. Any other signal is usually sent from outside.
constexpr bool is_crash_signal(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
         signal == SIGTRAP || signal == SIGABRT;
}

}  // namespace mpiwhy
