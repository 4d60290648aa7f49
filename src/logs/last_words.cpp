// Reads the end of one dead process's own output.
#include <csignal>
#include <mutex>

#include "logs/account.h"
#include "logs/error_forms.h"
#include "logs/read_log.h"
#include "logs/scanner.h"

namespace mpiwhy {
namespace {

logs::Reports::Result reports_in(std::string_view output) {
  // Its patterns take time to compile, and a hundred ranks may die together.
  static std::mutex mutex;
  static logs::Matcher matcher;
  const std::lock_guard lock(mutex);
  logs::Reports reports;
  reports.begin_file();
  logs::Scanner scanner(matcher, reports, 0);
  logs::read_lines(output, scanner);
  scanner.finish();
  return reports.finish();
}

void fill_mpi_error(Snapshot& process, const MpiError& logged) {
  MpiError& error = process.mpi_error ? *process.mpi_error : process.mpi_error.emplace(logged);
  if (error.message.empty()) error.message = logged.message;
  if (error.call.empty()) error.call = logged.call;
  if (error.error_class.empty()) error.error_class = logged.error_class;
  if (error.phase == MpiError::Phase::kRunning) error.phase = logged.phase;
}

void fill_exception(Snapshot& process, const CxxException& logged) {
  CxxException& exception =
      process.exception ? *process.exception : process.exception.emplace(logged);
  if (!exception.type) exception.type = logged.type;
  if (!exception.what) exception.what = logged.what;
}

// A program may go on after the loader's message, and even call that a warning.
std::optional<LogError> failed_load_in(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    const ErrorPhrase* phrase = logs::phrase_in(line);
    if (phrase != nullptr &&
        is_between(phrase->topic, ErrorTopic::kMissingLibrary, ErrorTopic::kStaticTls))
      return LogError{.topic = phrase->topic, .quote = line, .is_doubtful = true};
  }
  return std::nullopt;
}

}  // namespace

void add_last_words(Snapshot& process, std::string_view output) {
  const Snapshot logged = logs::account_for_process(reports_in(output), process);
  LogFacts& log = process.log.emplace(*logged.log);
  log.adds_to_reading = true;
  // These are about the log's own stack.
  log.own_frame.reset();
  log.notes.clear();
  log.access_was_denied = log.stack_was_dropped = false;

  if (!log.error && process.crash && process.crash->access == Access::kExecute)
    log.error = failed_load_in(log.last_lines);

  const bool has_faulted = process.crash && process.crash->signal != SIGABRT;
  if (logged.mpi_error && (process.mpi_error || !has_faulted))
    fill_mpi_error(process, *logged.mpi_error);
  if (logged.exception && !has_faulted) fill_exception(process, *logged.exception);
  if (logged.python && !process.crash) {
    PythonState& python = process.python ? *process.python : process.python.emplace();
    if (!python.exception) python.exception = logged.python->exception;
    if (const Frame* own = own_python_frame(logged.threads.front().frames)) python.raised_at = *own;
  }
  if (process.crash && logged.crash && process.crash->signal == logged.crash->signal) {
    Crash& crash = *process.crash;
    if (!crash.abort_message) crash.abort_message = logged.crash->abort_message;
    if (!crash.arithmetic_code) crash.arithmetic_code = logged.crash->arithmetic_code;
  }
}

}  // namespace mpiwhy
