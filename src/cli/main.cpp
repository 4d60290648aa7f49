// The mpiwhy command.
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/file.h"
#include "cli/serve.h"
#include "cli/shell.h"
#include "job/local/malloc_tuning.h"

namespace {

bool print(const std::string& text, std::FILE* stream) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

// The environment that we are to examine may preload an allocator that would crash us too. So we
// start again without it, and then put the variable back, for the programs that we start.
void restart_without_preload(char** arguments) {
  constexpr const char* kKept = "MPIWHY_KEPT_PRELOAD";
  if (const char* kept = std::getenv(kKept)) {
    setenv("LD_PRELOAD", kept, 1);
    unsetenv(kKept);
    return;
  }
  const char* preload = std::getenv("LD_PRELOAD");
  std::array<char, PATH_MAX> program{};
  if (preload == nullptr || readlink("/proc/self/exe", program.data(), program.size() - 1) < 0)
    return;
  setenv(kKept, preload, 1);
  unsetenv("LD_PRELOAD");
  execv(program.data(), arguments);
  restart_without_preload(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  restart_without_preload(argv);
  mpiwhy::tune_malloc();
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words == std::vector<std::string>{"serve"})
      return mpiwhy::serve(STDIN_FILENO) ? 0 : mpiwhy::kFailed;
    const mpiwhy::Reply reply = mpiwhy::run_in_shell(words);
    print(reply.errors, stderr);
    if (print(reply.output, stdout)) return reply.status;
    print("mpiwhy: cannot write the report: " + mpiwhy::error_text(errno) + "\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mpiwhy: internal error: %s\n", error.what());
  }
  return mpiwhy::kFailed;
}
