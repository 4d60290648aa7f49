#include "report/html/markup.h"

#include "base/text.h"

namespace mpiwhy::html {

std::string escaped(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (const char each : printable(text)) {
    switch (each) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += each;
    }
  }
  return result;
}

}  // namespace mpiwhy::html
