// The mpiwhy command.
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/file.h"
#include "cli/serve.h"
#include "cli/shell.h"

namespace {

bool print(const std::string& text, std::FILE* stream) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace

int main(int argc, char** argv) {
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
