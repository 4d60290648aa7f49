#include "job/remote/wire.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "inspect/environment.h"

namespace mpiwhy {
namespace {

// It divides the blocks that launchers read, and is below the 1,024 at which srun breaks a line.
constexpr std::size_t kLineSize = 512;
constexpr std::size_t kMaxHostName = 64;
constexpr std::size_t kBytesInLine = 200;
constexpr std::string_view kMagic = "@mpiwhy1 ";
constexpr std::uint32_t kMaxTextBytes = 1U << 30U;

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    unsigned char byte = 0;
    if (std::from_chars(text.data(), text.data() + 2, byte, 16).ptr != text.data() + 2)
      return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

}  // namespace

std::string NodeRequest::encode() const {
  std::string text;
  const auto add = [&](std::string_view name, const auto& value) {
    text += fmt::format("{}={}{}", name, value, '\0');
  };
  add("id", id);
  add("slurm_job", selector.slurm_job);
  add("slurm_step", selector.slurm_step);
  add("daemon", selector.daemon);
  add("name", selector.name);
  if (selector.uid) add("uid", *selector.uid);
  add("samples", samples);
  add("replica", use_replica);
  add("lines", system_lines);
  add("ranks", ranks);
  add("known", known);
  add("timeout", timeout.count());
  if (address) add("address", *address);
  return in_hexadecimal(text);
}

NodeRequest NodeRequest::decode(std::string_view word) {
  const Environment values = parse_environment(from_hex(word).value_or(""));
  const auto text = [&](std::string_view name) { return variable(values, name).value_or(""); };
  if (text("id").empty()) throw Error("{} is for mpiwhy's own use", kCollectorOption);
  return {text("id"),
          {text("slurm_job"), text("slurm_step"), text("daemon"), text("name"),
           parse_number(text("uid"))},
          parse_int(text("samples")).value_or(1),
          text("replica") == "true",
          text("lines") == "true",
          text("ranks"),
          text("known"),
          parse_number(text("address")),
          std::chrono::seconds(parse_int(text("timeout")).value_or(1))};
}

std::string WireLine::encode() const {
  std::string name = host.substr(0, kMaxHostName);
  std::replace_if(
      name.begin(), name.end(), [](char each) { return each <= ' '; }, '?');
  std::string line = fmt::format("{}{} {} {}{} ", kMagic, collector, name.empty() ? "?" : name,
                                 static_cast<char>(kind), in_hexadecimal(bytes));
  line.resize(kLineSize - 1, '.');
  return line + '\n';
}

std::optional<WireLine> WireLine::find_in(std::string_view line) {
  const std::size_t at = line.find(kMagic);
  if (at == std::string_view::npos) return std::nullopt;
  const auto words = split(line.substr(at + kMagic.size()), " ");
  auto bytes = words.size() >= 4 ? from_hex(words[2].substr(1)) : std::nullopt;
  if (!bytes) return std::nullopt;
  return WireLine{std::string(words[0]), std::string(words[1]), static_cast<Kind>(words[2][0]),
                  std::move(*bytes)};
}

// The text's size, then zlib's stream, which has a checksum.
std::vector<std::string> pack(std::string_view text) {
  const auto size = static_cast<std::uint32_t>(text.size());
  uLongf room = compressBound(size);
  std::string packed(as_text(bytes_of(size)));
  packed.resize(sizeof size + room);
  compress(reinterpret_cast<Bytef*>(packed.data() + sizeof size), &room,
           reinterpret_cast<const Bytef*>(text.data()), size);
  packed.resize(sizeof size + room);
  std::vector<std::string> pieces;
  for (std::size_t at = 0; at < packed.size(); at += kBytesInLine)
    pieces.push_back(packed.substr(at, kBytesInLine));
  return pieces;
}

std::string unpack(std::string_view bytes) {
  const auto size = load<std::uint32_t>(bytes);
  std::string text(size && *size <= kMaxTextBytes ? *size : 0, '\0');
  uLongf room = text.size();
  if (text.empty() || uncompress(reinterpret_cast<Bytef*>(text.data()), &room,
                                 reinterpret_cast<const Bytef*>(bytes.data() + sizeof *size),
                                 bytes.size() - sizeof *size) != Z_OK)
    throw Error("sent an answer that was damaged on the way");
  return text;
}

std::string random_id() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

}  // namespace mpiwhy
