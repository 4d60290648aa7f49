#include "image/debuginfod.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "base/file.h"

namespace mpiwhy {
namespace {

using Clock = std::chrono::steady_clock;

// For all downloads together: a live rank has 15 seconds, and the client would wait 90 for each.
constexpr auto kMaxWait = std::chrono::seconds(8);

std::atomic<bool> has_given_up = false;

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

// The library is loaded only when it is wanted: it brings curl and TLS with it.
class Client {
 public:
  std::optional<std::string> find(Served what, const std::string& build_id) const {
    using Find = int(void*, const char* id, int zero_for_text, char** path);
    const auto look_up = function<Find>(what == Served::kProgram ? "debuginfod_find_executable"
                                                                 : "debuginfod_find_debuginfo");
    char* path = nullptr;
    if (handle_ == nullptr || look_up == nullptr ||
        !Descriptor(look_up(handle_, build_id.c_str(), 0, &path)))
      return std::nullopt;
    return std::unique_ptr<char, decltype(&std::free)>(path, &std::free).get();
  }

 private:
  template <typename Function>
  Function* function(const char* name) const {
    return library_ != nullptr ? reinterpret_cast<Function*>(dlsym(library_, name)) : nullptr;
  }

  void* begin() const {
    using IsLate = int(void*, long done, long total);
    const auto create = function<void*()>("debuginfod_begin");
    const auto watch = function<void(void*, IsLate*)>("debuginfod_set_progressfn");
    void* handle = create != nullptr && watch != nullptr ? create() : nullptr;
    static const Clock::time_point deadline = Clock::now() + kMaxWait;
    if (handle != nullptr && !is_set("DEBUGINFOD_MAXTIME"))
      watch(handle, [](void* /*client*/, long /*done*/, long /*total*/) {
        has_given_up = Clock::now() > deadline;
        return has_given_up ? 1 : 0;
      });
    return handle;
  }

  void* library_ = dlopen("libdebuginfod.so.1", RTLD_NOW);
  void* handle_ = begin();
};

}  // namespace

std::optional<std::string> ask_debuginfod(Served what, const std::string& build_id) {
  if (build_id.empty() || !is_set("DEBUGINFOD_URLS")) return std::nullopt;
  static std::mutex mutex;
  const std::lock_guard guard(mutex);
  static const Client client;
  static std::map<std::pair<Served, std::string>, std::optional<std::string>> answers;
  const auto [answer, is_new] = answers.try_emplace({what, build_id});
  if (is_new) answer->second = client.find(what, build_id);
  return answer->second;
}

std::string debuginfod_remark() {
  return has_given_up
             ? fmt::format(
                   ". debuginfod was given up after {} s; DEBUGINFOD_MAXTIME=0 lets it go on",
                   kMaxWait.count())
             : "";
}

}  // namespace mpiwhy
