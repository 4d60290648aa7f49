// Asks a library a question by calling it, in a sandboxed, throwaway copy of the target's memory.
// The target itself runs nothing, and it may be a core.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/child.h"
#include "process/process.h"

namespace mpiwhy {

struct CallResult {
  enum class Outcome {
    kReturned,
    kFaulted,    // it touched an address where the target has no memory either
    kForbidden,  // it made a system call
    kUnknown,    // it needed a lock, a page that a core lacks, or too much time
  };

  Outcome outcome = Outcome::kUnknown;
  std::uint64_t value = 0;  // the result, the page that it faulted on, or the system call's number
  std::string scratch;      // as the call left it
  std::string reason;       // unless it returned

  bool returned() const { return outcome == Outcome::kReturned; }
};

class Replica {
 public:
  // The calls run as the thread that has this thread pointer.
  Replica(Process& process, Address thread_pointer)
      : process_(process), thread_pointer_(thread_pointer) {}

  // Where a call finds the `scratch` bytes, which hold its strings and take its results.
  static Address scratch_address();

  // After a call that did not return, the next call gets a new copy.
  CallResult call(Address function, const std::vector<std::uint64_t>& arguments,
                  std::string scratch = {});

  // A word of the copy, as the calls so far have left it.
  CallResult peek(Address word) { return call(Address(), {word.value()}); }

  // The same for many bytes. Returns how many were read; a bad address does not end the copy.
  std::size_t read_some(Address address, Buffer buffer);

  // The target's pages that the calls have touched, up to the end of the latest copy. A larger page
  // than kPageSize is listed in parts of that size.
  const std::set<Address>& touched_pages() const { return served_; }

  // Puts other code or data at an address of the copy. It must precede all calls.
  void replace(Address address, std::string code) { replaced_[address] = std::move(code); }
  // The same for each function of this name that a module exports.
  void replace_exported(std::string_view function, std::string_view code);

  // C++ code then leaves the target's heap alone, which a running process changes as it is copied.
  void use_own_heap();

 private:
  void start();
  void send(Bytes bytes);
  void receive(Buffer buffer);
  CallResult serve_until_done();
  std::optional<CallResult> serve_page(Address page);

  Process& process_;
  Address thread_pointer_;
  std::optional<Child> child_;
  std::set<Address> served_;
  std::map<Address, std::string> replaced_;
  std::chrono::steady_clock::time_point deadline_;
};

// Set if the process is of another kind of machine than this one.
std::optional<std::string> why_no_replica(Process& process);

}  // namespace mpiwhy
