#include "targets.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/channel.h"
#include "base/file.h"
#include "cli/serve.h"
#include "diagnose/diagnose.h"
#include "inspect/inspect.h"
#include "job/remote/wire.h"
#include "logs/read_log.h"
#include "process/dwarf_expression.h"
#include "report/html/html.h"
#include "report/report.h"
#include "store/snapshot_file.h"
#include "target/core_file.h"

namespace mpiwhy::fuzz {
namespace {

Descriptor file_with(std::string_view content) {
  Descriptor file(memfd_create("input", MFD_CLOEXEC));
  if (pwrite(file.get(), content.data(), content.size(), 0) != std::ssize(content)) std::abort();
  return file;
}

// A test double, whose memory is the input.
class OnePiece final : public Target {
 public:
  explicit OnePiece(std::string_view bytes) : bytes_(bytes) {
    state_.mappings.push_back({{Address(), Address(kPageSize)}});
  }
  const ProcessState& state() const override { return state_; }
  std::size_t read(Address address, Buffer buffer) override {
    return as_text(slice(bytes_, address.value())).copy(buffer.data(), buffer.size());
  }

 private:
  std::string_view bytes_;
  ProcessState state_;
};

// The engine believes a debugger only about a process that is traced. This one ends with us.
int traced_process() {
  const int pid = fork();
  if (pid == 0) {
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    execl("/bin/true", "true", nullptr);
    _exit(1);
  }
  waitpid(pid, nullptr, 0);
  ptrace(PTRACE_SETOPTIONS, pid, nullptr, PTRACE_O_EXITKILL);
  return pid;
}

}  // namespace

void report(Job read) {
  if (read.processes.empty()) return;
  encode_job(read);
  const Diagnosis job = diagnose(std::move(read));
  for (const auto render : {render_why, render_alloc, render_threads, render_ranks, render_cuda,
                            render_verdict, render_print})
    render(job, {false, 80, false});
  render_json(job, false);
  render_html(job);
}

void core(std::string_view input) {
  static ImageStore images("", {});
  const Descriptor file = file_with(input);
  const auto target = open_core(fmt::format("/proc/self/fd/{}", file.get()), "core");
  report({{inspect(*target, images, {.use_replica = false})}});
}

void elf(std::string_view input) {
  Image image(ElfFile::from_bytes(std::string(input)), "");
  image.dynamic().find("malloc", "GLIBC_2.2.5");
  image.dynamic().slots([](std::string_view /*name*/) { return true; });
  image.find_string("version");
  for (const Symbol& symbol : SymbolTable::of(image.file()).functions()) {
    image.function_at(symbol.address);
    if (const auto found = image.symbol_at(symbol.address)) demangle(found->name);
  }
}

void expression(std::string_view input) {
  constexpr std::size_t kOperationSize = 1 + 2 * kWordSize;
  DwarfExpression operations;
  for (std::size_t at = 0; at + kOperationSize <= input.size(); at += kOperationSize) {
    operations.push_back({static_cast<std::uint8_t>(input[at]), *load<std::uint64_t>(input, at + 1),
                          *load<std::uint64_t>(input, at + 1 + kWordSize)});
  }
  OnePiece target(input);
  Memory memory(target);
  Registers registers;
  for (std::size_t index = 0; index < registers.size(); index += 2) registers.at(index) = index;
  for (const auto kind : {ExpressionKind::kValue, ExpressionKind::kLocation})
    evaluate(operations, kind, registers, kWordSize, memory);
}

void log(std::string_view input) {
  const Descriptor file = file_with(input);
  ImageStore images("", {});
  LogReader reader(images);
  Unpacker bytes(file.get());
  reader.read(bytes, "job.log");
  report({reader.finish().processes});
}

// The command is fixed, so that no input can have a file written or a program started.
void protocol(std::string_view input) {
  static const int pid = traced_process();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) std::abort();
  const Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  std::thread debugger([&] {
    const Channel channel(ours.get());
    for (const char* word : {"alloc", "--only", "--no-replica", "$rdi"}) channel.send("word", word);
    channel.send("run");
    channel.send("pid", std::to_string(pid));
    channel.send("thread", fmt::format("tid={} rip=1 rsp=1", pid));
    send_all(ours.get(), input);
    shutdown(ours.get(), SHUT_WR);
    read_to_end(ours.get());
  });
  serve(theirs.get());
  shutdown(theirs.get(), SHUT_RDWR);
  debugger.join();
}

void snapshot(std::string_view input) {
  if (const auto line = WireLine::find_in(input)) unpack(line->bytes);
  report(decode_job(input, "saved"));
}

}  // namespace mpiwhy::fuzz
