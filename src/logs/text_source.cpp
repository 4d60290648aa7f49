#include "logs/text_source.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kSampleSize = 4096;

// Without a byte order mark, UTF-16 shows in the zero that goes with each ASCII character.
// glibc converts UCS-2 without loading a module. That loses only emoji and the like.
const char* wide_encoding(std::string_view sample) {
  if (sample.starts_with("\xff\xfe")) return "UCS-2LE";
  if (sample.starts_with("\xfe\xff")) return "UCS-2BE";
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < sample.size(); ++i) zeros.at(i % 2) += sample[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more * 3 <= sample.size() || fewer * 10 > more) return nullptr;
  return zeros[1] > zeros[0] ? "UCS-2LE" : "UCS-2BE";
}

class Decoder {
 public:
  explicit Decoder(const char* encoding) : converter_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1)
      throw Error("is in {}, which this system's iconv does not know", encoding);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { iconv_close(converter_); }

  std::string_view decode(std::string_view block) {
    input_ += block;
    output_.resize(2 * input_.size());
    char* in = input_.data();
    char* out = output_.data();
    std::size_t in_left = input_.size();
    std::size_t out_left = output_.size();
    while (iconv(converter_, &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) &&
           errno == EILSEQ) {
      in += 2;
      in_left -= 2;
    }
    input_.erase(0, input_.size() - in_left);
    return {output_.data(), output_.size() - out_left};
  }

 private:
  iconv_t converter_;
  std::string input_;  // the start of a character whose end is in the next block
  std::string output_;
};

// Zeros do not count: a file that several nodes write has holes of them.
bool is_binary(std::string_view block) {
  std::size_t seen = 0;
  std::size_t odd = 0;
  for (const unsigned char byte : block) {
    if (byte == 0) continue;
    if (byte < '\a' || (byte > '\r' && byte < ' ' && byte != '\x1b')) ++odd;
    if (++seen == kSampleSize) break;
  }
  return seen == 0 || odd * 25 > seen;
}

// `yes | mpiwhy -` would never end.
bool is_answers_to_prompts(std::string_view block) {
  return block.size() == Unpacker::kBlockSize && block[0] != '\n' && block[1] == '\n' &&
         block.substr(2) == block.substr(0, block.size() - 2);
}

}  // namespace

std::optional<std::string> read_text(Unpacker& bytes,
                                     const std::function<void(std::string_view)>& take) {
  std::string_view block = bytes.next();
  if (block.empty()) throw Error("holds nothing: {}", bytes.problem().value_or("it is empty"));

  std::optional<Decoder> decoder;
  if (const char* encoding = wide_encoding(block.substr(0, kSampleSize))) decoder.emplace(encoding);
  for (bool is_first = true; !block.empty(); block = bytes.next(), is_first = false) {
    const std::string_view text = decoder ? decoder->decode(block) : block;
    if (is_first && (is_binary(text) || is_answers_to_prompts(text)))
      throw Error("is not a core file, a saved snapshot or the text of a job log");
    take(text);
  }
  return bytes.problem();
}

}  // namespace mpiwhy::logs
