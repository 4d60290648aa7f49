#include "cli/request.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/outputs.h"

namespace mpiwhy {
namespace {

class Parser {
 public:
  explicit Parser(FrontEnd front) : front_(front) {
    app_.set_help_flag();
    app_.allow_extras();
    app_.add_flag("--json", request_.json, "Print JSON, the same for every view");
    app_.add_option("--html", request_.html, "Also write the report as one web page")
        ->type_name("FILE");
    app_.add_option("--save", request_.save, "Also save what was read, for any view later")
        ->type_name("FILE");
    app_.add_flag("--all", request_.all, "Leave nothing out to fit one screen");
    app_.add_option("--address", request_.address, "Say which heap owns this address")
        ->type_name("ADDRESS");
    if (front == FrontEnd::kShell) {
      app_.add_option("-p,--pid", request_.pid, "Read the job of this launcher or rank")
          ->type_name("PID");
      app_.add_option("--job", request_.job, "Read this Slurm job, on all of its nodes")
          ->type_name("ID");
    }
    app_.add_option("--launcher", launchers_, "Reach nodes so, as in 'ssh n[1-4]'; repeatable")
        ->type_name("PREFIX")
        ->allow_extra_args(false);
    app_.add_option("--node-timeout", node_timeout_,
                    "Give up on a node that is silent so long (15)")
        ->type_name("SECONDS");
    app_.add_flag("--only", request_.only, "Read that process alone, not its job");
    app_.add_option("--samples", request_.collect.samples,
                    "Look at a live job this often (default 4)")
        ->type_name("N");
    app_.add_option("--ranks", ranks_, "Only these ranks, as in 0-3,8")->type_name("RANKS");
    app_.add_option("--sysroot", request_.collect.sysroot,
                    "Look for a core's libraries under here first")
        ->type_name("DIR");
    app_.add_option("--file", request_.collect.files,
                    "A program or library that has moved; repeatable")
        ->type_name("FILE")
        ->allow_extra_args(false);
    app_.add_flag("--system-lines", request_.collect.inspect.system_lines,
                  "Source lines for system libraries too (slower)");
    app_.add_flag("--no-replica", no_replica_, "Run no library's code, even in a sandboxed copy");
    app_.add_flag("--query", request_.collect.inspect.cuda.query,
                  "cuda, in a debugger: make read-only driver calls");
    app_.add_flag("--watch", request_.watch, "cuda, in a debugger: record CUDA calls from now on");
    app_.add_flag("--no-watch", request_.stop_watching,
                  "cuda, in a debugger: stop, and forget them");
    if (front == FrontEnd::kShell) add_launch_options();
    app_.add_flag("-h,--help", help_, "Show this help");
    app_.add_flag("--version", version_, "Show the version");
  }

  std::string help() const {
    std::string text = overview(front_) + "\nOptions:\n";
    for (const CLI::Option* option : app_.get_options()) {
      const std::string name = option->get_name(false, true);
      const std::string value =
          option->get_expected_max() == 0 ? "" : " " + option->get_type_name();
      text += fmt::format("  {:<24}{}\n", name + value, option->get_description());
    }
    if (front_ == FrontEnd::kShell) {
      text +=
          "\nExit status: 0 no cause found, 1 a cause found, 2 nothing read or wrong usage.\n"
          "check gives 1 for any finding. run gives the job's own, or 124 if it ended it.\n";
    }
    return text;
  }

  Request parse(std::vector<std::string> words) {
    mark_start_of_launch_line(words);
    const auto end_of_options = std::find(words.begin(), words.end(), "--");
    const std::vector<std::string> literal(end_of_options + (end_of_options == words.end() ? 0 : 1),
                                           words.end());
    words.erase(end_of_options, words.end());
    std::reverse(words.begin(), words.end());
    try {
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      throw Error("{}", in_our_words(error));
    }
    take_operands(app_.remaining());
    request_.operands.insert(request_.operands.end(), literal.begin(), literal.end());
    if (version_) request_.answer = "mpiwhy " MPIWHY_VERSION "\n";
    if (help_ || request_.command->name == "help") request_.answer = help();
    request_.collect.inspect.use_replica = !no_replica_;
    if (ranks_) request_.collect.ranks = RankSet::parse(*ranks_);
    constexpr int kMaxSamples = 1000;
    if (request_.collect.samples < 1 || request_.collect.samples > kMaxSamples)
      throw Error("--samples must be from 1 to {}", kMaxSamples);
    for (const std::string& launcher : launchers_)
      request_.remote.launchers.push_back(split_command(launcher));
    if (node_timeout_ && *node_timeout_ < 1) throw Error("--node-timeout must be 1 or more");
    if (node_timeout_) request_.remote.timeout = std::chrono::seconds(*node_timeout_);
    if (request_.job && (request_.job->empty() ||
                         request_.job->find_first_not_of("0123456789_+.") != std::string::npos))
      throw Error("--job {} is not a Slurm job id, such as 4711, 4711.0 or 4711_2", *request_.job);
    check_paths();
    if (request_.answer) return request_;
    check_cuda_options();
    check_launch_options();
    check_outputs_destroy_nothing(request_);
    return request_;
  }

 private:
  // CLI11 names the option, in the words of its own code.
  std::string in_our_words(const CLI::ParseError& error) const {
    const auto words = split(error.what(), " :");
    const auto name = std::find_if(words.begin(), words.end(),
                                   [](std::string_view each) { return each.starts_with("--"); });
    const CLI::Option* option =
        name != words.end() ? app_.get_option_no_throw(std::string(*name)) : nullptr;
    if (option == nullptr) return error.what();
    if (option->get_expected_max() == 0) return fmt::format("{} takes no value", *name);
    if (error.get_name() == "ConversionError") {
      return fmt::format("{} {} must be a {}number, which '{}' is not", *name,
                         option->get_type_name(), *name == "--hang-after" ? "plain " : "whole ",
                         join(option->results(), " "));
    }
    return fmt::format("{} takes one {}", *name, option->get_type_name());
  }

  void add_launch_options() {
    app_.add_option("--hang-after", request_.hang_after,
                    "run: end a job whose ranks wait this long")
        ->type_name("SECONDS");
    app_.add_flag("--keep-going", request_.keep_going,
                  "run: report a hang, but let the job run on");
    app_.add_flag("--record", request_.record, "run: preload the recorder too");
    app_.add_option("--output", request_.output, "run: write the report here, not to stderr")
        ->type_name("FILE");
    app_.add_option("--with", request_.with, "check: a library that it opens later; repeatable")
        ->type_name("LIBRARY")
        ->allow_extra_args(false);
  }

  void check_launch_options() const {
    const std::string_view command = request_.command->name;
    const auto only_for = [&](std::string_view owner, std::string_view option) {
      if (command != owner && app_.get_option_no_throw(std::string(option)) != nullptr &&
          app_.count(std::string(option)) != 0)
        throw Error("{} goes with 'mpiwhy {}'", option, owner);
    };
    for (const char* option : {"--hang-after", "--keep-going", "--record", "--output"})
      only_for("run", option);
    only_for("check", "--with");
    constexpr double kMaxWait = 1e8;
    if (request_.hang_after && !(*request_.hang_after > 0 && *request_.hang_after < kMaxWait))
      throw Error("--hang-after must be a number of seconds, above 0 and below 100 million");
    if (request_.keep_going && !request_.hang_after)
      throw Error("--keep-going goes with --hang-after SECONDS");
    if (command != "run" && command != "check") return;
    for (const char* option : {"--pid", "--job", "--launcher", "--only", "--address"}) {
      if (app_.count(option) != 0) throw Error("{} does not go with 'mpiwhy {}'", option, command);
    }
    if (request_.operands.empty()) {
      throw Error("write what to {0} after it: mpiwhy {0} -- {1}", command,
                  command == "run" ? "mpirun -n 4 ./program" : "./program");
    }
  }

  // The words of a launch line are not ours, so they need no "--" before them.
  void mark_start_of_launch_line(std::vector<std::string>& words) const {
    if (front_ != FrontEnd::kShell || words.empty() || words[0] != "run") return;
    for (auto word = words.begin() + 1; word < words.end() && *word != "--"; ++word) {
      if (!word->starts_with('-')) {
        words.insert(word, "--");
        return;
      }
      const CLI::Option* option = app_.get_option_no_throw(*word);
      if (option != nullptr && option->get_expected_max() != 0 && word + 1 != words.end()) ++word;
    }
  }

  void take_operands(std::vector<std::string> words) {
    for (const std::string& word : words) {
      // In an expression, a minus sign is no option.
      if (word.starts_with("--") ||
          (front_ == FrontEnd::kShell && word.starts_with('-') && word != "-")) {
        throw Error("there is no option {}", word);
      }
    }
    request_.command = words.empty() ? nullptr : find_command(words.front(), front_);
    if (request_.command != nullptr) {
      words.erase(words.begin());
    } else {
      request_.command = &commands().front();
    }
    request_.operands = std::move(words);
  }

  void check_cuda_options() const {
    const char* option = request_.collect.inspect.cuda.query ? "--query"
                         : request_.watch                    ? "--watch"
                         : request_.stop_watching            ? "--no-watch"
                                                             : nullptr;
    if (option == nullptr) return;
    if (request_.command->name != "cuda") throw Error("{} goes with 'mpiwhy cuda'", option);
    if (front_ == FrontEnd::kShell) {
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

  FrontEnd front_;
  CLI::App app_;
  Request request_;
  std::optional<std::string> ranks_;
  std::vector<std::string> launchers_;
  std::optional<int> node_timeout_;
  bool no_replica_ = false;
  bool help_ = false;
  bool version_ = false;
};

}  // namespace

Request parse_request(std::vector<std::string> words, FrontEnd front) {
  return Parser(front).parse(std::move(words));
}

std::string help_text(FrontEnd front) { return Parser(front).help(); }

}  // namespace mpiwhy
