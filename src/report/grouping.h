// Lines of text, each shown once with the ranks that it is true of.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/finding.h"
#include "report/page.h"

namespace mpiwhy {

class Grouping {
 public:
  enum class Order { kOddFirst, kAsAdded };

  explicit Grouping(Order order = Order::kOddFirst) : order_(order) {}

  void add(std::size_t process, const std::string& text);

  // Nothing, not even the title, if there are no lines.
  void write(Page& page, const Job& job, std::string_view title);

 private:
  Order order_;
  std::vector<std::pair<std::string, std::vector<std::size_t>>> groups_;
  std::map<std::string, std::size_t> by_text_;
};

}  // namespace mpiwhy
