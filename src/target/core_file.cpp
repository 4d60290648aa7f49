#include "target/core_file.h"

#include <byteswap.h>
#include <elf.h>

#include <algorithm>
#include <array>

#include "base/containers.h"
#include "base/elf_note.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "target/core_link_map.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxNoteSegmentSize = 1U << 30U;

// The kernel's elf_prstatus up to its registers, and its elf_prpsinfo, on a 64-bit machine.
struct ThreadNote {
  std::array<std::int32_t, 3> siginfo;
  std::int16_t signal;
  std::uint64_t pending_signals, blocked_signals;
  std::int32_t tid, parent, group, session;
  std::array<std::uint64_t, 8> times;
};
struct ProcessNote {
  char state, state_letter, is_zombie, nice;
  std::uint64_t flags;
  std::uint32_t uid, gid;
  std::int32_t pid, parent, group, session;
  std::array<char, 16> name;
  std::array<char, 80> arguments;
};

std::string name_of_machine(std::uint16_t machine) {
  constexpr auto kNames = std::to_array<std::pair<int, std::string_view>>({
      {EM_X86_64, "x86-64"},
      {EM_386, "x86"},
      {EM_AARCH64, "AArch64"},
      {EM_ARM, "Arm"},
      {EM_PPC64, "POWER"},
      {EM_PPC, "PowerPC"},
      {EM_S390, "IBM Z"},
      {EM_RISCV, "RISC-V"},
      {EM_SPARCV9, "SPARC"},
      {EM_MIPS, "MIPS"},
      {EM_CUDA, "NVIDIA GPU"},
      {EM_AMDGPU, "AMD GPU"},
  });
  const auto* known = find_first(kNames, [&](const auto& each) { return each.first == machine; });
  return known != nullptr ? std::string(known->second) : fmt::format("ELF machine {}", machine);
}

// Throws unless the header is that of a core of a known architecture.
Elf64_Ehdr parse_core_header(Bytes start) {
  if (start.empty())
    throw Error("is empty: if it is a core, check ulimit -c and the disk quota where the job ran");
  if (!as_text(start).starts_with(ELFMAG)) throw Error("is not a core file");
  const auto header = load<Elf64_Ehdr>(start);
  if (!header) throw Error("is cut short: only {} are there", size_in_words(start.size()));
  const auto number = [&](std::uint16_t value) -> std::uint16_t {
    return header->e_ident[EI_DATA] == ELFDATA2MSB ? bswap_16(value) : value;
  };
  if (number(header->e_type) != ET_CORE) throw Error("is a program or library, not a core file");
  const bool is_wide = header->e_ident[EI_CLASS] == ELFCLASS64;
  if (!is_wide || architecture_of(header->e_machine) == nullptr) {
    throw Error("is a {}core of another architecture, {}; only x86-64 and AArch64 are read",
                is_wide ? "" : "32-bit ", name_of_machine(number(header->e_machine)));
  }
  return *header;
}

std::string read_part(const RegularFile& file, std::uint64_t offset, std::uint64_t size) {
  if (offset >= file.size) return {};
  std::string bytes(std::min(size, file.size - offset), '\0');
  bytes.resize(read_at(file.descriptor.get(), offset, bytes));
  return bytes;
}

std::vector<Elf64_Phdr> read_segment_table(const RegularFile& file, const Elf64_Ehdr& header) {
  std::uint64_t count = header.e_phnum;
  if (count == PN_XNUM) {  // The true count is in a section header, at the end of the file.
    const auto first = load<Elf64_Shdr>(read_part(file, header.e_shoff, sizeof(Elf64_Shdr)));
    if (!first) throw Error("is cut short: the size of its table of segments is lost");
    count = first->sh_info;
  }
  const std::string table = read_part(file, header.e_phoff, count * sizeof(Elf64_Phdr));
  if (table.size() != count * sizeof(Elf64_Phdr)) {
    throw Error("is cut short: its {} end inside the table of segments", size_in_words(file.size));
  }
  std::vector<Elf64_Phdr> segments;
  segments.reserve(count);
  for (std::uint64_t i = 0; i < count; ++i) {
    segments.push_back(*load<Elf64_Phdr>(table, i * sizeof(Elf64_Phdr)));
  }
  return segments;
}

class CoreFile final : public Target {
 public:
  CoreFile(RegularFile file, const std::string& source) : file_(std::move(file)) {
    state_.source = source;
    state_.dumped_at = file_.modified;
    state_.owner = owner_of_file(file_.descriptor.get());
    std::uint64_t whole_size = 0;
    const Elf64_Ehdr header = parse_core_header(read_part(file_, 0, sizeof(Elf64_Ehdr)));
    state_.architecture = architecture_of(header.e_machine);
    for (const Elf64_Phdr& segment : read_segment_table(file_, header)) {
      if (segment.p_filesz != 0) {
        whole_size = std::max(whole_size, segment.p_offset + segment.p_filesz);
      }
      if (segment.p_type == PT_LOAD) add_memory(segment);
      if (segment.p_type == PT_NOTE) add_notes(segment);
    }
    check_is_whole(whole_size);
    if (state_.pid == 0) state_.pid = state_.threads.front().tid;
    // A debugger stops a process with a signal, and gcore records that. A process that was already
    // stopped has none to show.
    if (was_traced_ && !state_.threads.front().signal) state_.run_state = RunState::kStopped;
    state_.hides_no_access = was_traced_;
    for (ThreadState& thread : state_.threads) {
      if (thread.tid == state_.pid) thread.name = program_name_;
    }
    std::sort(loads_.begin(), loads_.end(),
              [](const Elf64_Phdr& a, const Elf64_Phdr& b) { return a.p_vaddr < b.p_vaddr; });
    const bool lists_files = !files_.empty();
    merge_mappings();
    if (!lists_files) take_files_from_loader();
  }

  const ProcessState& state() const override { return state_; }

  std::size_t read(Address address, Buffer buffer) override {
    std::size_t done = 0;
    while (done < buffer.size()) {
      const std::size_t count = read_in_one_segment(address + done, buffer.subspan(done));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

 private:
  std::size_t read_in_one_segment(Address address, Buffer buffer) const {
    auto load = std::upper_bound(
        loads_.begin(), loads_.end(), address.value(),
        [](std::uint64_t value, const Elf64_Phdr& segment) { return value < segment.p_vaddr; });
    if (load == loads_.begin()) return 0;
    --load;
    const std::uint64_t offset = address.value() - load->p_vaddr;
    if (offset >= load->p_filesz) return 0;
    return read_at(file_.descriptor.get(), load->p_offset + offset,
                   buffer.first(std::min<std::uint64_t>(buffer.size(), load->p_filesz - offset)));
  }

  // A segment gives a mapping's permissions, and the note on files its name.
  void merge_mappings() {
    const auto is_lower = [](const Mapping& a, const Mapping& b) {
      return a.range.start < b.range.start;
    };
    std::vector<Mapping> segments = std::move(state_.mappings);
    for (std::vector<Mapping>* list : {&segments, &files_}) {
      if (!std::is_sorted(list->begin(), list->end(), is_lower))
        std::stable_sort(list->begin(), list->end(), is_lower);
    }
    std::vector<Mapping>& all = state_.mappings;
    all.clear();
    all.reserve(segments.size());
    for (auto segment = segments.begin(), file = files_.begin();
         segment != segments.end() || file != files_.end();) {
      const bool is_file =
          segment == segments.end() || (file != files_.end() && is_lower(*file, *segment));
      Mapping& next = is_file ? *file++ : *segment++;
      if (!all.empty() && !is_lower(all.back(), next)) {
        next.readable = all.back().readable;
        next.writable = all.back().writable;
        all.pop_back();
      }
      all.push_back(std::move(next));
    }
    files_ = {};
  }

  void take_files_from_loader() {
    files_ = files_in_link_map(*this);
    state_.warnings.push_back(fmt::format(
        "lacks the list of mapped files, which the kernel leaves out above "
        "kernel.core_file_note_size_limit; {}",
        files_.empty() ? "the loader's list cannot be read either"
                       : "the libraries are from the loader's list, and other files are unknown"));
    merge_mappings();
  }

  void check_is_whole(std::uint64_t whole_size) {
    const bool cut = whole_size > file_.size;
    if (!cut && state_.threads.empty()) throw Error("is damaged: it describes no thread");
    if (!cut) return;
    const std::string loss =
        fmt::format("is cut short: {} of its {} are missing",
                    size_in_words(whole_size - file_.size), size_in_words(whole_size));
    const std::string_view advice =
        "check ulimit -c and the disk quota, and that the launcher does not kill a rank while it "
        "dumps";
    if (state_.threads.empty()) throw Error("{}, with all its threads; {}", loss, advice);
    state_.warnings.push_back(fmt::format("{}; {}", loss, advice));
  }

  void add_memory(const Elf64_Phdr& segment) {
    if (segment.p_memsz == 0) return;
    loads_.push_back(segment);
    const Address start(segment.p_vaddr);
    Mapping& mapping = state_.mappings.emplace_back();
    mapping.range = {start, start + segment.p_memsz};
    mapping.readable = (segment.p_flags & PF_R) != 0;
    mapping.writable = (segment.p_flags & PF_W) != 0;
  }

  void add_notes(const Elf64_Phdr& segment) {
    const std::string bytes =
        read_part(file_, segment.p_offset, std::min(segment.p_filesz, kMaxNoteSegmentSize));
    for (const ElfNote& note : parse_notes(bytes)) {
      if (note.owner == "LINUX" && note.type == state_.architecture->thread_pointer_note)
        add_thread_pointer(note.content);
      if (note.owner != "CORE") continue;
      if (note.type == NT_PRSTATUS) add_thread(note.content);
      if (note.type == NT_FPREGSET && !state_.threads.empty())
        state_.threads.back().float_registers =
            state_.architecture->parse_float_registers(note.content);
      if (note.type == NT_SIGINFO) add_signal(note.content);
      if (note.type == NT_FILE) add_files(note.content);
      if (note.type == NT_AUXV) state_.auxiliary_vector = parse_auxiliary_vector(note.content);
      if (note.type == NT_PRPSINFO) add_process(note.content);
    }
  }

  void add_process(Bytes note) {
    const auto info = load<ProcessNote>(note);
    if (!info) return;
    state_.pid = info->pid;
    state_.parent = info->parent;
    state_.is_forked = (info->flags & kForkedWithoutExec) != 0;
    was_traced_ = info->state_letter == 't';
    // gcore writes the program's name here, and the kernel the main thread's.
    if (!was_traced_) program_name_ = load_string(info->name);
  }

  void add_thread(Bytes note) {
    const auto status = load<ThreadNote>(note);
    const auto set = state_.architecture->parse_register_set(slice(note, sizeof(ThreadNote)));
    if (!status || !set) return;
    ThreadState thread = thread_from(status->tid, *set);
    // Every thread's note repeats the signal, but only the first thread took it.
    if (state_.threads.empty() && status->signal != 0) {
      thread.signal = SignalInfo{status->signal, std::nullopt, 0};
    }
    state_.threads.push_back(std::move(thread));
  }

  void add_thread_pointer(Bytes note) {
    const auto pointer = load<Address>(note);
    if (pointer && !pointer->is_null() && !state_.threads.empty())
      state_.threads.back().thread_pointer = pointer;
  }

  void add_signal(Bytes note) {
    const auto signal = parse_siginfo(note);
    if (signal && signal->number != 0 && !state_.threads.empty()) {
      state_.threads.back().signal = signal;
    }
  }

  // gcore writes no segment at all for unchanged parts of files, so this note adds mappings.
  void add_files(Bytes note) {
    struct Header {
      std::uint64_t count, page_size;
    };
    struct Entry {
      std::uint64_t start, end, page;
    };
    const auto header = load<Header>(note);
    if (!header || header->count > (note.size() - sizeof(Header)) / sizeof(Entry)) return;
    std::uint64_t name_at = sizeof(Header) + header->count * sizeof(Entry);
    files_.reserve(header->count);
    for (std::uint64_t i = 0; i < header->count; ++i) {
      const Entry entry = *load<Entry>(note, sizeof(Header) + i * sizeof(Entry));
      const std::string_view name = load_string(note, name_at);
      name_at += name.size() + 1;
      Mapping& mapping = files_.emplace_back();
      mapping.range = {Address(entry.start), Address(entry.end)};
      mapping.file_offset = entry.page * header->page_size;
      set_mapped_file(mapping, name);
    }
  }

  RegularFile file_;
  ProcessState state_;
  bool was_traced_ = false;
  std::optional<std::string> program_name_;
  std::vector<Elf64_Phdr> loads_;
  std::vector<Mapping> files_;  // only while the file is opened
};

}  // namespace

std::unique_ptr<Target> open_core(const std::string& path, const std::string& source) {
  RegularFile file = open_regular_file(path);
  if (file.size == 0 || read_part(file, 0, SELFMAG) == ELFMAG)
    return std::make_unique<CoreFile>(std::move(file), source);
  Unpacker bytes(file.descriptor.get());
  return open_core(bytes, source);
}

std::unique_ptr<Target> open_core(Unpacker& bytes, const std::string& source) {
  parse_core_header(bytes.peek());  // so that nothing but a core is copied
  return std::make_unique<CoreFile>(unpack_to_file(bytes), source);
}

bool looks_like_core(const std::string& path) {
  const std::string_view name = base_name(path);
  const bool named_so = name == "core" || name.starts_with("core.") || name.starts_with("core-") ||
                        name.ends_with(".core") || name.find(".core.") != std::string_view::npos;
  try {
    const std::string start = read_part(open_regular_file(path), 0, sizeof(Elf64_Ehdr));
    const auto header = load<Elf64_Ehdr>(start);
    return header && start.starts_with(ELFMAG) ? header->e_type == ET_CORE : named_so;
  } catch (const Error&) {
    return named_so;
  }
}

}  // namespace mpiwhy
