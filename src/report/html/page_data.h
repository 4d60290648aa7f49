// page.css and page.js, as cmake/EmbedPage.cmake builds them into the program.
#pragma once

#include <string_view>

namespace mpiwhy::html {

struct Asset {
  std::string_view text;
  std::string_view sha256;  // in hexadecimal
};

extern const Asset kStyle;
extern const Asset kScript;

}  // namespace mpiwhy::html
