#include "logs/text_source.h"

#include <archive.h>
#include <elf.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "base/error.h"
#include "base/file.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kSampleSize = 4096;
constexpr std::string_view kLz4Magic = "\x04\x22\x4d\x18";

[[noreturn]] void refuse_packed(std::string_view tool) {
  throw Error("is compressed with {0}: unpack it with '{0} -d' first", tool);
}

// libarchive passes on what is not compressed as it is.
class Unpacker {
 public:
  Unpacker(int descriptor, std::string_view start) : descriptor_(descriptor), start_(start) {
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                               archive_read_support_filter_xz, archive_read_support_filter_bzip2,
                               archive_read_support_format_raw, archive_read_support_format_empty})
      support(archive_.get());
    archive_entry* entry = nullptr;
    if (archive_read_open(archive_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK ||
        archive_read_next_header(archive_.get(), &entry) < ARCHIVE_WARN)
      throw Error("cannot be unpacked: {}", last_error());
    at_end_ = archive_format(archive_.get()) == ARCHIVE_FORMAT_EMPTY;
  }

  std::string_view tool() const { return archive_filter_name(archive_.get(), 0); }
  const std::optional<std::string>& problem() const { return problem_; }

  // Blocks are whole until the last, however the bytes arrive.
  std::string_view next() {
    std::size_t size = 0;
    while (!at_end_ && size < block_.size()) {
      // What a failing call had unpacked is lost, so none asks for much.
      const la_ssize_t count = archive_read_data(archive_.get(), block_.data() + size,
                                                 std::min(block_.size() - size, 4 * kSampleSize));
      if (count < 0) problem_ = last_error();
      at_end_ = count <= 0;
      if (count > 0) size += count;
    }
    return {block_.data(), size};
  }

 private:
  static la_ssize_t supply(archive* reader, void* context, const void** bytes) {
    auto& self = *static_cast<Unpacker*>(context);
    if (!self.start_.empty()) {
      *bytes = self.start_.data();
      return std::ssize(std::exchange(self.start_, {}));
    }
    *bytes = self.input_.data();
    ssize_t count = 0;
    do {
      count = read(self.descriptor_, self.input_.data(), self.input_.size());
    } while (count < 0 && errno == EINTR);
    if (count < 0) archive_set_error(reader, errno, "%s", error_text(errno).c_str());
    return count;
  }

  std::string last_error() const {
    const char* text = archive_error_string(archive_.get());
    return text != nullptr ? text : "the data are damaged";
  }

  int descriptor_;
  std::string_view start_;
  std::string input_ = std::string(kBlockSize, '\0');
  std::string block_ = std::string(kBlockSize, '\0');
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  bool at_end_ = false;
  std::optional<std::string> problem_;
};

// Without a byte order mark, UTF-16 shows in the zero that goes with each ASCII character.
const char* wide_encoding(std::string_view sample) {
  if (sample.starts_with("\xff\xfe")) return "UTF-16LE";
  if (sample.starts_with("\xfe\xff")) return "UTF-16BE";
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < sample.size(); ++i) zeros.at(i % 2) += sample[i] == '\0' ? 1 : 0;
  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more * 3 <= sample.size() || fewer * 10 > more) return nullptr;
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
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
  return block.size() == kBlockSize && block[0] != '\n' && block[1] == '\n' &&
         block.substr(2) == block.substr(0, block.size() - 2);
}

}  // namespace

std::optional<std::string> read_text(int descriptor, std::string_view start,
                                     const std::function<void(std::string_view)>& take) {
  if (start.starts_with(kLz4Magic)) refuse_packed("lz4");
  Unpacker bytes(descriptor, start);
  std::string_view block = bytes.next();
  if (block.empty()) throw Error("holds nothing: {}", bytes.problem().value_or("it is empty"));
  if (block.starts_with(ELFMAG)) refuse_packed(bytes.tool());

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
