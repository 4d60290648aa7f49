#include "job/remote/wire.h"

#include <zlib.h>

#include <algorithm>
#include <random>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "job/shell_word.h"

namespace mpiwhy {
namespace {

// This size divides the blocks that launchers read, and is below the 1,024 at which srun breaks a
// line.
constexpr std::size_t kLineSize = 512;
constexpr std::size_t kMaxHostName = 64;
constexpr std::size_t kBytesInLine = 200;
constexpr std::string_view kMagic = "@mpiwhy1 ";
constexpr std::uint32_t kMaxTextBytes = 1U << 30U;

// Calls visit(key, member) for each member that is always present.
template <typename Request, typename Visit>
void for_each_field(Request& request, Visit visit) {
  visit("id", request.id);
  visit("variables", request.selector.variables);
  visit("member_names", request.selector.member_names);
  visit("daemon", request.selector.daemon);
  visit("name", request.selector.name);
  visit("samples", request.samples);
  visit("replica", request.use_replica);
  visit("lines", request.system_lines);
  visit("heap", request.heap);
  visit("expression", request.expression);
  visit("keeps_values", request.keeps_values);
  visit("values_only", request.values_only);
  visit("ranks", request.ranks);
  visit("known", request.known);
  visit("answer_file", request.answer_file);
}

}  // namespace

std::string NodeRequest::encode() const {
  nlohmann::json fields = {{"timeout", timeout.count()}};
  for_each_field(*this, [&](const char* key, const auto& value) { fields[key] = value; });
  if (selector.uid) fields["uid"] = *selector.uid;
  if (address) fields["address"] = *address;
  return to_shell_word(fields);
}

NodeRequest NodeRequest::decode(std::string_view word) {
  try {
    const nlohmann::json fields = from_shell_word(word);
    NodeRequest request;
    for_each_field(request, [&](const char* key, auto& value) { fields.at(key).get_to(value); });
    request.timeout = std::chrono::seconds(fields.at("timeout").get<int>());
    if (fields.contains("uid")) request.selector.uid = fields["uid"].get<std::uint64_t>();
    if (fields.contains("address")) request.address = fields["address"].get<std::uint64_t>();
    return request;
  } catch (const nlohmann::json::exception&) {
    throw Error("{} is for mpiwhy's own use", kCollectorOption);
  }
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
  auto bytes = words.size() >= 4 ? from_hexadecimal(words[2].substr(1)) : std::nullopt;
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
