// An environment that is changed on the stack, as it must be after vfork and inside the loader.
#pragma once

#include <alloca.h>

#include <initializer_list>

#include "preload/hold/string_lists.h"

namespace mpiwhy::preload {

inline constexpr std::string_view kPreloadVariable = "LD_PRELOAD";
inline constexpr std::string_view kAsanVariable = "ASAN_OPTIONS";

class EnvironmentCopy {
 public:
  using Parts = std::initializer_list<std::string_view>;
  static constexpr std::size_t kMaxAdded = 128;

  // Returns call(copy). The copy has room for so many bytes of new text, and for new values of the
  // loader's and AddressSanitizer's variables.
  template <typename Call>
  static auto with(Strings original, std::size_t bytes, Call call) {
    const std::size_t count = count_of(original);
    for (std::size_t i = 0; i < count; ++i) {
      const std::string_view entry = original[i];
      if (entry.starts_with("LD_") || entry.starts_with(kAsanVariable)) bytes += 3 * entry.size();
    }
    EnvironmentCopy copy;
    copy.entries_ = static_cast<char**>(alloca((count + kMaxAdded + 1) * sizeof(char*)));
    for (; copy.count_ < count; ++copy.count_) copy.entries_[copy.count_] = original[copy.count_];
    copy.entries_[count] = nullptr;
    copy.most_ = count + kMaxAdded;
    copy.text_ = static_cast<char*>(alloca(bytes));
    copy.text_end_ = copy.text_ + bytes;
    return call(copy);
  }

  Strings get() const { return entries_; }
  std::string_view value(std::string_view name) const { return or_empty(value_in(entries_, name)); }

  // False if a change has found no room, so that the copy must not be used.
  bool is_whole() const { return text_ != text_end_ && count_ != most_; }

  template <typename Test>
  void remove_if(Test test) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < count_; ++i) {
      if (!test(std::string_view(entries_[i]))) entries_[kept++] = entries_[i];
    }
    entries_[count_ = kept] = nullptr;
  }

  void remove(std::string_view name) {
    remove_if([&](std::string_view entry) {
      return entry.starts_with(name) && after(entry, name.size()).starts_with('=');
    });
  }

  // The name and the value are each joined from their parts.
  void set(Parts name, Parts value) {
    char* entry = text_;
    append(name);
    const std::string_view whole_name(entry, text_ - entry);
    append({"="});
    append(value);
    finish(whole_name, entry);
  }

  // The list becomes `first`, then its items that `dropped` lacks. If none is left, it is unset.
  void edit_list(std::string_view name, std::string_view first, std::string_view dropped) {
    char* entry = text_;
    append({name, "=", first});
    bool is_empty = first.empty();
    each_in_list(value(name), [&](std::string_view item) {
      bool is_dropped = false;
      each_in_list(dropped, [&](std::string_view each) { is_dropped |= each == item; });
      if (is_dropped) return;
      append({is_empty ? "" : ":", item});
      is_empty = false;
    });
    is_empty ? remove(name) : finish(name, entry);
  }

  // Puts `first` in front, unless it is there. The rest stays letter for letter.
  void prepend(std::string_view name, std::string_view first) {
    const std::string_view rest = value(name);
    if (rest == first || (rest.starts_with(first) && rest[first.size()] == ':')) return;
    set({name}, {first, value_in(entries_, name) != nullptr ? ":" : "", rest});
  }

 private:
  void append(Parts parts) {
    for (const std::string_view part : parts) {
      for (const char letter : part) {
        if (text_ != text_end_) *text_++ = letter;
      }
    }
  }

  void finish(std::string_view name, char* entry) {
    append({std::string_view("\0", 1)});
    if (!is_whole()) return;
    remove(name);
    entries_[count_++] = entry;
    entries_[count_] = nullptr;
  }

  char** entries_ = nullptr;
  std::size_t count_ = 0;
  std::size_t most_ = 0;
  char* text_ = nullptr;
  char* text_end_ = nullptr;
};

}  // namespace mpiwhy::preload
