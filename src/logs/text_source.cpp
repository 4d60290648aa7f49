#include "logs/text_source.h"

#include <iconv.h>

#include "base/error.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kSampleSize = 4096;

// The UTF-16 that Windows writes is known by its byte-order mark. It is converted as UCS-2, for
// which glibc loads no module, so that the tarball's glibc can do it. That drops emoji.
class Utf16Decoder {
 public:
  explicit Utf16Decoder(const char* encoding) : converter_(iconv_open("UTF-8//IGNORE", encoding)) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1)
      throw Error("is in {}, which this system's iconv does not know", encoding);
  }
  Utf16Decoder(const Utf16Decoder&) = delete;
  Utf16Decoder& operator=(const Utf16Decoder&) = delete;
  ~Utf16Decoder() { iconv_close(converter_); }

  // Blocks have an even size, so no character spans two.
  std::string_view decode(std::string_view block) {
    output_.resize(2 * block.size());
    char* in = const_cast<char*>(block.data());
    char* out = output_.data();
    std::size_t in_left = block.size();
    std::size_t out_left = output_.size();
    // iconv returns early when it has dropped a character.
    while (in_left > 1) iconv(converter_, &in, &in_left, &out, &out_left);
    return {output_.data(), output_.size() - out_left};
  }

 private:
  iconv_t converter_;
  std::string output_;
};

// Zeros do not count: a file that several nodes write has holes that read as zeros.
bool is_binary(std::string_view block) {
  std::size_t seen = 0;
  std::size_t controls = 0;
  for (const unsigned char byte : block) {
    if (byte == 0) continue;
    if (byte < '\a' || (byte > '\r' && byte < ' ' && byte != '\x1b')) ++controls;
    if (++seen == kSampleSize) break;
  }
  return seen == 0 || controls * 25 > seen;
}

}  // namespace

std::optional<std::string> read_text(Unpacker& bytes,
                                     const std::function<void(std::string_view)>& take) {
  std::string_view block = bytes.next();
  if (block.empty()) throw Error("holds nothing: {}", bytes.problem().value_or("it is empty"));

  std::optional<Utf16Decoder> decoder;
  if (block.starts_with("\xff\xfe")) decoder.emplace("UCS-2LE");
  if (block.starts_with("\xfe\xff")) decoder.emplace("UCS-2BE");
  for (bool is_first = true; !block.empty(); block = bytes.next(), is_first = false) {
    const std::string_view text = decoder ? decoder->decode(block) : block;
    if (is_first && is_binary(text))
      throw Error("is not a core file, a saved snapshot or the text of a job log");
    take(text);
  }
  return bytes.problem();
}

}  // namespace mpiwhy::logs
