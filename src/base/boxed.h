// Values on the heap that their copies share until one of them is changed. So a large job needs
// memory only for what differs between its ranks.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace mpiwhy {

// Like std::optional. Any access that is not const gives this copy a value of its own.
template <typename T>
class Boxed {
 public:
  Boxed() = default;
  // NOLINTBEGIN(google-explicit-constructor): it converts as an optional does
  Boxed(std::nullopt_t /*none*/) {}
  Boxed(T value) : value_(std::make_shared<T>(std::move(value))) {}
  Boxed(std::optional<T> value) : Boxed(value ? Boxed(std::move(*value)) : Boxed()) {}
  // NOLINTEND(google-explicit-constructor)

  T& emplace(T value = {}) { return *(*this = Boxed(std::move(value))); }
  void reset() { value_.reset(); }

  bool has_value() const { return operator->() != nullptr; }
  explicit operator bool() const { return operator->() != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }
  T* operator->() { return &**this; }
  T& operator*() {
    if (value_.use_count() > 1) value_ = std::make_shared<T>(*value_);
    return *value_;
  }

  bool operator==(const Boxed& other) const {
    return value_ == other.value_ || (value_ && other.value_ && *value_ == *other.value_);
  }

 private:
  std::shared_ptr<T> value_;
};

// A vector that can be changed only through edit().
template <typename T>
class SharedVector {
 public:
  using value_type = T;  // NOLINT(readability-identifier-naming): as in the standard library

  SharedVector() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for a vector
  SharedVector(std::vector<T> items) : items_(std::move(items)) {}
  SharedVector(std::initializer_list<T> items) : items_(std::vector<T>(items)) {}

  std::vector<T>& edit() { return items_ ? *items_ : items_.emplace(); }

  const T* data() const { return items_ ? items_->data() : nullptr; }
  std::size_t size() const { return items_ ? items_->size() : 0; }
  bool empty() const { return size() == 0; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  const T& front() const { return *begin(); }
  const T& back() const { return *rbegin(); }
  const T& operator[](std::size_t index) const { return data()[index]; }
  const T& at(std::size_t index) const {
    if (!items_) throw std::out_of_range("an empty list");
    return items_->at(index);
  }

  bool operator==(const SharedVector&) const = default;

 private:
  Boxed<std::vector<T>> items_;
};

}  // namespace mpiwhy
