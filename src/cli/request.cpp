#include "cli/request.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/outputs.h"
#include "job/remote/scheduler.h"
#include "preload/heap/heap_records.h"
#include "values/expression.h"

namespace mpiwhy {
namespace {

// Options are accepted on either side of the command, so all belong to the top level. The group of
// an option names the one command that it goes with.
class Parser {
 public:
  explicit Parser(FrontEnd front_end) : front_end_(front_end) {
    app_.set_help_flag();
    app_.allow_extras();
    app_.option_defaults()->group("");
    app_.require_subcommand(0, 1);
    for (const Command& command : commands()) {
      if (!command.works_in(front_end)) continue;
      app_.add_subcommand(std::string(command.name))
          ->fallthrough()
          ->preparse_callback([this, &command](std::size_t) {
            request_.command = &command;
            operands_before_command_ = app_.remaining_size();
          });
    }
    CollectOptions& collect = request_.collect;
    add_flag("--json", request_.json, "Print JSON, the same for every view");
    add("--html", "FILE", request_.html, "Also write the report as one web page");
    add("--save", "FILE", request_.save, "Also save what was read, for any view later");
    add_flag("--with-values", collect.inspect.values.keeps_all,
             "Let those two hold variables and source text");
    add_flag("--all", request_.all, "Leave nothing out to fit one screen");
    add("--address", "ADDRESS", request_.address, "Say which heap owns this address");
    if (front_end == FrontEnd::kShell) {
      add("-p,--pid", "PID", request_.pid, "Read the job of this launcher or rank");
      add("--job", "ID", request_.job, "Read this batch job, on all of its nodes");
    }
    add_repeatable("--launcher", "PREFIX", launchers_,
                   "Reach nodes with this, as 'ssh n[1-4]'; repeatable");
    add("--node-timeout", "SECONDS", node_timeout_,
        "Give up on a node that is silent this long (15)");
    add_flag("--only", request_.only, "Read that process alone, not its job");
    add("--samples", "N", samples_, "Sample a live job this many times (default 4)");
    add("--ranks", "RANKS", ranks_, "Only these ranks, as in 0-3,8");
    add("--sysroot", "DIR", sysroot_, "Look for a core's libraries under here first");
    add_repeatable("--file", "FILE", collect.files,
                   "A program or library that has moved; repeatable");
    add_flag("--system-lines", collect.inspect.system_lines,
             "Source lines for system libraries too (slower)");
    add_flag("--no-replica", no_replica_, "Run no library's code, even in a sandboxed copy");
    add_flag("--query", collect.inspect.cuda.query, "make read-only driver calls")->group("cuda");
    add_flag("--watch", request_.watch, "record CUDA calls from now on")->group("cuda");
    add_flag("--no-watch", request_.stop_watching, "stop and forget the recording")->group("cuda");
    if (front_end == FrontEnd::kShell) {
      add("--hang-after", "SECONDS", request_.hang_after, "end a job whose ranks wait this long")
          ->group("run");
      add_flag("--keep-going", request_.keep_going, "report a hang, but let the job run on")
          ->group("run");
      add_flag("--record", request_.record, "preload the recorder too")->group("run");
      add_option("--heap", "", "check the heap; =guard stops at the very access",
                 [this](const std::string& text) { heap_ = text; })
          ->expected(0)
          ->group("run");
      add("--watch-size", "BYTES", watch_size_, "with =guard, watch blocks of this size most")
          ->group("run");
      add_flag("--no-save", request_.no_save, "save no snapshot of a failed job")->group("run");
      add("--output", "FILE", request_.output, "write the report here, not to stderr")
          ->group("run");
      add_repeatable("--with", "LIBRARY", request_.with,
                     "a library that it opens later; repeatable")
          ->group("check");
    }
    add_flag("-h,--help", help_, "Show this help");
    add_flag("--version", version_, "Show the version");
  }

  std::string help() const {
    std::string text = overview(front_end_) + "\nOptions:\n";
    for (const CLI::Option* option : app_.get_options()) {
      const std::string value =
          option->get_expected_max() == 0 ? "" : " " + option->get_type_name();
      const std::string& command = option->get_group();
      const char* separator = command.empty() ? "" : command == "cuda" ? ", in a debugger: " : ": ";
      const std::string name =
          option->get_snames().empty() ? "" : "-" + option->get_snames().front() + ",";
      text +=
          fmt::format("  {:<24}{}{}{}\n", fmt::format("{}{}{}", name, long_name(*option), value),
                      command, separator, option->get_description());
    }
    if (front_end_ == FrontEnd::kShell) {
      text +=
          "\nExit status: 0 no cause found, 1 a cause found, 2 nothing read or wrong usage.\n"
          "check gives 1 for any finding. run gives the job's own, or 124 if it ended it.\n";
    }
    return text;
  }

  Request parse(std::vector<std::string> words) {
    parse_words(std::move(words));
    if (version_) request_.answer = "mpiwhy " MPIWHY_VERSION "\n";
    if (help_ || request_.command->name == "help") request_.answer = help();
    request_.collect.inspect.use_replica = !no_replica_;
    request_.collect.sysroot = sysroot_.value_or("");
    request_.collect.samples = samples_.value_or(kDefaultSamples);
    if (ranks_) request_.collect.ranks = RankSet::parse(*ranks_);
    constexpr int kMaxSamples = 1000;
    if (request_.collect.samples < 1 || request_.collect.samples > kMaxSamples)
      throw Error("--samples must be from 1 to {}", kMaxSamples);
    for (const std::string& launcher : launchers_)
      request_.remote.launchers.push_back(split_command(launcher));
    if (node_timeout_ && *node_timeout_ < 1) throw Error("--node-timeout must be 1 or more");
    if (node_timeout_) request_.remote.timeout = std::chrono::seconds(*node_timeout_);
    if (request_.job && !is_job_id(*request_.job)) {
      throw Error("--job {} is not a job id, such as 4711, 4711.0, 4711_2, '4711[2]' or pbs:4711",
                  *request_.job);
    }
    check_paths();
    if (request_.answer) return request_;
    for (const CLI::Option* option : app_.get_options()) {
      const std::string& command = option->get_group();
      if (option->count() != 0 && !command.empty() && command != request_.command->name)
        throw Error("{} goes with 'mpiwhy {}'", long_name(*option), command);
    }
    check_cuda_options();
    check_launch_options();
    read_heap_options();
    if (request_.command->name == "print") read_expression();
    check_outputs_destroy_nothing(request_);
    return request_;
  }

 private:
  static std::string long_name(const CLI::Option& option) {
    return "--" + option.get_lnames().front();
  }

  // `take` gets each value, and throws if that is wrong.
  CLI::Option* add_option(const char* names, const char* type, const char* help,
                          const std::function<void(const std::string&)>& take) {
    return app_.add_option(names, CLI::callback_t(), help)->type_name(type)->take_all()->each(take);
  }

  template <typename T>
  CLI::Option* add(const char* names, const char* type, std::optional<T>& target,
                   const char* help) {
    const std::string_view name = split(names, ",").back();
    return add_option(names, type, help, [name, type, &target](const std::string& text) {
      if (target) throw Error("{} takes one {}", name, type);
      if (!CLI::detail::lexical_cast(text, target.emplace()))
        throw Error("{} {} must be a {}number, which '{}' is not", name, type,
                    std::is_integral_v<T> ? "whole " : "plain ", text);
    });
  }

  CLI::Option* add_repeatable(const char* name, const char* type, std::vector<std::string>& target,
                              const char* help) {
    return add_option(name, type, help,
                      [&target](const std::string& text) { target.push_back(text); });
  }

  CLI::Option* add_flag(const char* names, bool& target, const char* help) {
    return add_option(names, "", help,
                      [names, &target](const std::string& text) {
                        if (!CLI::detail::lexical_cast(text, target))
                          throw Error("{} takes no value", split(names, ",").back());
                      })
        ->expected(0);
  }

  void parse_words(std::vector<std::string> words) {
    // A launch line needs no "--" before it: its first word ends our options.
    const bool is_run = front_end_ == FrontEnd::kShell && !words.empty() && words.front() == "run";
    app_.prefix_command(is_run);
    // An expression may start with a minus sign, which a space keeps from being an option.
    if (words.size() > 1 && words[0] == "print" && words[1].size() > 2 && words[1][0] == '-' &&
        words[1][1] != '-')
      words[1].insert(0, " ");
    // CLI11 would take these two for the end of the subcommand, and drop them.
    const auto end = std::find_if(words.begin(), words.end(), [](const std::string& each) {
      return each == "--" || each == "++";
    });
    std::vector<std::string> reversed(std::make_reverse_iterator(end), words.rend());
    try {
      app_.parse(reversed);
    } catch (const CLI::ArgumentMismatch&) {  // The last option lacks its value.
      const CLI::Option* option = app_.get_option_no_throw(end[-1].substr(0, end[-1].find('=')));
      if (option == nullptr) throw Error("{} takes a value", end[-1]);
      throw Error("{} takes one {}", long_name(*option), option->get_type_name());
    } catch (const CLI::ParseError& error) {
      throw Error("{}", error.what());
    }
    std::vector<std::string>& operands = request_.operands = app_.remaining();
    for (const std::string& word : operands) {
      // In an expression, a minus sign is no option.
      if (word.starts_with("--") ||
          (front_end_ == FrontEnd::kShell && word.starts_with('-') && word != "-"))
        throw Error("there is no option {}", word);
      if (is_run) break;
    }
    if (operands_before_command_ != 0) {  // After a file, a command's name is another file's.
      operands.emplace(operands.begin() + static_cast<std::ptrdiff_t>(operands_before_command_),
                       request_.command->name);
      request_.command = &commands().front();
    }
    const bool ends_our_options =
        end != words.end() && *end == "--" && (!is_run || operands.empty());
    operands.insert(operands.end(), end + (ends_our_options ? 1 : 0), words.end());
  }

  void check_launch_options() const {
    const std::string_view command = request_.command->name;
    constexpr double kMaxWait = 1e8;
    if (request_.hang_after && !(*request_.hang_after > 0 && *request_.hang_after < kMaxWait))
      throw Error("--hang-after must be a number of seconds, above 0 and below 100 million");
    if (request_.keep_going && !request_.hang_after)
      throw Error("--keep-going goes with --hang-after SECONDS");
    if (request_.no_save && request_.save) throw Error("give only one of --save and --no-save");
    if (command != "run" && command != "check") return;
    for (const char* option : {"--pid", "--job", "--launcher", "--only", "--address"}) {
      if (app_.count(option) != 0) throw Error("{} does not go with 'mpiwhy {}'", option, command);
    }
    if (request_.operands.empty()) {
      throw Error("write what to {0} after it: mpiwhy {0} -- {1}", command,
                  command == "run" ? "mpirun -n 4 ./program" : "./program");
    }
  }

  void read_heap_options() {
    if (request_.save) request_.collect.inspect.heap = HeapReading::kUse;
    if (request_.command->name == "heap") request_.collect.inspect.heap = HeapReading::kLeaks;
    const bool is_guard = heap_ == heap::kGuardWord;
    if (heap_ && !is_guard && heap_ != "true")
      throw Error("write --heap or --heap=guard, not --heap={}", *heap_);
    if (watch_size_ && !is_guard) throw Error("--watch-size goes with --heap=guard");
    if (watch_size_ && *watch_size_ <= 0) throw Error("--watch-size must be 1 or more");
    if (heap_) request_.heap_mode = is_guard ? *heap_ : "zones";
    if (watch_size_) request_.heap_mode += fmt::format("{}{}", heap::kWatchWord, *watch_size_);
  }

  // In the shell it is one word, since files follow it.
  void read_expression() {
    std::vector<std::string>& operands = request_.operands;
    if (operands.empty()) throw Error("write what to print after it: mpiwhy print step");
    const auto end = front_end_ == FrontEnd::kShell ? operands.begin() + 1 : operands.end();
    const std::string text(trim(join({operands.begin(), end}, " ")));
    operands.erase(operands.begin(), end);
    const auto parsed = parse_expression(text, Syntax::kC);
    if (!parsed && !parse_expression(text, Syntax::kFortran))
      throw Error("'{}' cannot be printed: {}", text, parsed.reason());
    InspectOptions& inspect = request_.collect.inspect;
    inspect.values.expression = text;
    inspect.values_only = !request_.save && !request_.html;
    if (inspect.values_only) request_.collect.samples = 1;
  }

  void check_cuda_options() const {
    const char* option = request_.collect.inspect.cuda.query ? "--query"
                         : request_.watch                    ? "--watch"
                         : request_.stop_watching            ? "--no-watch"
                                                             : nullptr;
    if (option == nullptr) return;

    if (front_end_ == FrontEnd::kShell) {
      throw Error("{0} needs a debugger: start 'mpiwhy gdb{1}', and type 'mpiwhy cuda {0}' there",
                  option, request_.pid ? fmt::format(" -p {}", *request_.pid) : " PROGRAM");
    }
    if (request_.collect.inspect.cuda.query + request_.watch + request_.stop_watching > 1)
      throw Error("give only one of --query, --watch and --no-watch");
  }

  void check_paths() const {
    std::error_code ignored;
    const std::string& sysroot = request_.collect.sysroot;
    if (!sysroot.empty() && !std::filesystem::is_directory(sysroot, ignored)) {
      throw Error("--sysroot {} is not a folder", sysroot);
    }
    for (const std::string& file : request_.collect.files) {
      if (!std::filesystem::is_regular_file(file, ignored))
        throw Error("--file {} is not a file", file);
    }
  }

  FrontEnd front_end_;
  CLI::App app_;
  Request request_{&commands().front()};
  std::size_t operands_before_command_ = 0;
  std::optional<int> samples_;
  std::optional<std::string> sysroot_;
  std::optional<std::string> ranks_;
  std::vector<std::string> launchers_;
  std::optional<int> node_timeout_;
  std::optional<std::string> heap_;
  std::optional<std::int64_t> watch_size_;
  bool no_replica_ = false;
  bool help_ = false;
  bool version_ = false;
};

}  // namespace

Request parse_request(std::vector<std::string> words, FrontEnd front_end) {
  return Parser(front_end).parse(std::move(words));
}

std::string help_text(FrontEnd front_end) { return Parser(front_end).help(); }

}  // namespace mpiwhy
