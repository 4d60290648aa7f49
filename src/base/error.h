// The two ways to fail: an Error ends the reading of one source; Unknown stands in for one fact.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace mpiwhy {

// Its text is written for the user, and reads on from the name of the source.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

struct Unknown {
  std::string reason;
};

// A value, or the reason why there is none.
template <typename T>
class Known {
 public:
  Known(T value) : value_(std::move(value)) {}
  Known(Unknown unknown) : reason_(std::move(unknown.reason)) {}

  explicit operator bool() const { return value_.has_value(); }
  const T& operator*() const { return value_.value(); }
  T& operator*() { return value_.value(); }
  const T* operator->() const { return &value_.value(); }
  const std::string& reason() const { return reason_; }

 private:
  std::optional<T> value_;
  std::string reason_;
};

}  // namespace mpiwhy
