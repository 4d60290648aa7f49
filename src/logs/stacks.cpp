#include "logs/stacks.h"

#include <algorithm>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "image/named_frames.h"
#include "known/names.h"
#include "logs/frame_roles.h"

namespace mpiwhy::logs {
namespace {

constexpr std::int64_t kClockSkew = 2;  // seconds

bool prints_as_glibc(const Report& report, const PrintedFrame& frame) {
  return frame.pc && !frame.module.empty() && report.author->frames == Author::Frames::kGlibc;
}

Frame plain_frame(const Report& report, const PrintedFrame& printed) {
  Frame frame;
  frame.pc = Address(printed.pc.value_or(0));
  frame.is_python = report.author->prints_python;
  if (is_known(printed.module)) frame.module = printed.module;
  if (frame.is_python) {
    frame.function = printed.function.empty() ? "<module>" : printed.function;
    frame.file = printed.file;
  } else if (is_known(printed.function) &&
             !is_function_of(Component::kStandInName, printed.function)) {
    frame.function = demangle(printed.function.substr(0, printed.function.find('@')));
  }
  if (is_known(printed.file) && printed.line != 0) {
    frame.file = printed.file;
    frame.line = printed.line;
  }
  if (printed.function.empty() || printed.module.empty()) frame.offset = printed.offset;
  // glibc gives no offset in a program that is loaded at its own addresses.
  if (prints_as_glibc(report, printed) && !printed.offset && printed.function.empty())
    frame.offset = printed.pc;
  return frame;
}

// One frame with an offset shows where its module was loaded.
void share_bases(const Report& report, std::span<const PrintedFrame> printed,
                 std::vector<Frame>& frames) {
  std::map<std::string_view, std::uint64_t> bases;
  for (const PrintedFrame& each : printed) {
    if (prints_as_glibc(report, each) && each.function.empty())
      bases.emplace(each.module, each.offset ? *each.pc - *each.offset : 0);
  }
  for (Frame& frame : frames) {
    const auto base = frame.module && !frame.offset ? bases.find(*frame.module) : bases.end();
    if (base != bases.end() && frame.pc.value() > base->second)
      frame.offset = frame.pc.value() - base->second;
  }
}

bool follows_call(const ElfFile& file, std::uint64_t address) {
  constexpr std::uint64_t kMaxCallBytes = 7;
  for (std::uint64_t length = 1; length <= std::min(address, kMaxCallBytes); ++length) {
    const auto call =
        file.head().architecture->decode(Address(address - length), file.at(address - length));
    if (call && call->operation == Opcode::kCall && call->length == length) return true;
  }
  return false;
}

// Every pc is a return address but those of the first frame, of a trampoline, and of the frame
// that a signal interrupted.
bool is_return(std::span<const PrintedFrame> printed, std::size_t index) {
  const auto is_trampoline = [](const PrintedFrame& each) {
    return is_library_of(Component::kSignalTrampoline, each.module) ||
           (each.function.empty() && each.pc.value_or(1) % 16 == 0 &&
            module_named(each.module).is_glibc());
  };
  return index != 0 && !is_trampoline(printed[index]) && !is_trampoline(printed[index - 1]);
}

// A log has no build id. But each symbol must be where the log says, and each return address must
// follow a call; a file that was rebuilt with any change seldom passes both.
Known<std::uint64_t> checked_offset(Image& image, const PrintedFrame& printed,
                                    std::optional<std::uint64_t> offset, bool is_return_address) {
  if (!printed.function.empty() && printed.offset) {
    const auto symbol = image.dynamic().find(printed.function);
    if (!symbol) return Unknown{fmt::format("it has no {}", demangle(printed.function))};
    // A symbol can have several versions, so the base counts where it is known.
    const auto there = offset ? image.symbol_at(*offset - *printed.offset) : std::nullopt;
    if (offset ? !there || there->address != *offset - *printed.offset
               : (*printed.pc - *symbol - *printed.offset) % kPageSize != 0)
      return Unknown{fmt::format("{} is elsewhere in it", demangle(printed.function))};
    if (!offset) offset = *symbol + *printed.offset;
  }
  const Elf64_Phdr* segment = offset ? image.file().head().load_at(*offset) : nullptr;
  if (segment == nullptr || (segment->p_flags & PF_X) == 0)
    return Unknown{fmt::format("it has no code at {:#x}", offset.value_or(0))};
  if (is_return_address && !follows_call(image.file(), *offset))
    return Unknown{fmt::format("no call comes before {:#x}", *offset)};
  return *offset;
}

// Adds names and lines from the files at hand. A frame becomes several where calls were inlined.
std::vector<Frame> look_up(const Report& report, std::span<const PrintedFrame> printed,
                           const std::vector<Frame>& frames, const LogFile& log, ImageStore& images,
                           Snapshot& process) {
  std::map<std::string, std::vector<std::size_t>> by_module;
  std::vector<std::vector<Frame>> expanded;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    expanded.push_back({frames[i]});
    if (prints_as_glibc(report, printed[i]) && (printed[i].offset || printed[i].function.empty()))
      by_module[printed[i].module].push_back(i);
  }
  std::vector<std::string> trusted;
  for (const auto& [path, indexes] : by_module) {
    Known<Image*> image = images.find({path});
    if (!image && !path.starts_with('/') && !log.folder.empty())
      image = images.find({log.folder + "/" + path});
    if (!image) continue;
    const ElfFile& file = (*image)->file();
    // This machine's libc is seldom the cluster's, which is not worth a message.
    const bool matters = !is_runtime_frame({.module = path});
    std::vector<std::uint64_t> offsets;
    std::string objection;
    // A copy is always newer than the log, but a newer file at the log's own path was rebuilt.
    if (file.path() == path && log.modified && file.modified() > *log.modified + kClockSkew &&
        matters)
      objection = "it is newer than the log";
    for (const std::size_t i : indexes) {
      const auto offset =
          checked_offset(**image, printed[i], frames[i].offset, is_return(printed, i));
      if (offset) offsets.push_back(*offset);
      if (!offset) objection = offset.reason();
    }
    if (!objection.empty()) {
      if (matters) {
        add_once(process.unread,
                 Unread{file.path(), fmt::format("is another build than the log's: {}. Give the "
                                                 "original with --sysroot or --file",
                                                 objection)});
      }
      continue;
    }
    if (matters) trusted.push_back(file.path());
    for (std::size_t n = 0; n < indexes.size(); ++n) {
      Frame frame = frames[indexes[n]];
      frame.offset = offsets[n];
      const std::uint64_t site = offsets[n] - (is_return(printed, indexes[n]) ? 1 : 0);
      expanded[indexes[n]] = named_frames(frame, **image, site, false);
    }
  }
  if (!trusted.empty()) {
    add_once(process.log->notes,
             fmt::format("Names and lines from {} are taken on trust: the offsets fit, but a log "
                         "has no build id.",
                         list_in_words(trusted)));
  }
  std::vector<Frame> result;
  result.reserve(frames.size());
  for (auto& each : expanded) std::move(each.begin(), each.end(), std::back_inserter(result));
  return result;
}

}  // namespace

ReadStack read_stack(const Report& report, const PrintedStack& stack, const LogFile& log,
                     ImageStore& images, Snapshot& process) {
  std::vector<PrintedFrame> all = stack.frames;
  const Author& author = *report.author;
  if (author.prints_outermost_first) std::reverse(all.begin(), all.end());
  const std::size_t handlers = count_handler_frames(report, all);
  const auto printed = std::span<const PrintedFrame>(all).subspan(handlers);

  ReadStack result;
  result.thread.tid = stack.tid;
  result.starts_at_fault =
      handlers != 0 || stack.first_index.value_or(0) <= author.first_index_after_handler;
  if (stack.is_cut) result.thread.cut_because = "no more frames of one stack are kept";
  if (author.max_frames.size != 0 &&
      stack.first_index.value_or(0) + all.size() >= author.max_frames.size)
    result.thread.cut_because = author.max_frames.note;
  std::vector<std::string>& notes = process.log->notes;
  if (!author.stack_note.empty() && report.signal != 0) add_once(notes, author.stack_note);

  std::vector<Frame> frames;
  frames.reserve(printed.size());
  for (const PrintedFrame& each : printed) {
    Frame& frame = frames.emplace_back(plain_frame(report, each));
    frame.depth = frames.size() - 1;
    if (author.max_name_length.size != 0 && !is_runtime_frame(frame) &&
        std::max(each.function.size(), each.module.size()) == author.max_name_length.size)
      add_once(notes, author.max_name_length.note);
  }
  // A guessed name misleads most in the frame that the diagnosis blames.
  const Frame* own = find_first(frames, [](const Frame& each) { return !is_runtime_frame(each); });
  if (author.guesses_names && own != nullptr && own->function && !own->module && !own->line)
    add_once(notes, fmt::format("{} may be only the nearest name that its library exports.",
                                *own->function));
  share_bases(report, all, frames);
  result.thread.frames = look_up(report, printed, frames, log, images, process);
  return result;
}

}  // namespace mpiwhy::logs
