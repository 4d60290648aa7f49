// libmpiwhy-audit.so starts the first program of a container again, with our libraries preloaded.
//
// LD_PRELOAD cannot be set from outside: it would replace the image's own, and an image whose libc
// does not suit our libraries would fail to start. So this library comes by LD_AUDIT, which musl
// ignores. It needs no libc, and acts before any code of the program has run.
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "preload/arch/host.h"
#include "preload/hold/environment_copy.h"
#include "preload/hold/protocol.h"

namespace mpiwhy::preload {
namespace {

using Path = std::array<char, PATH_MAX>;

constinit Strings program_arguments = nullptr;
constinit Strings program_environment = nullptr;

using host::call_kernel;

template <typename T>
const T* at(std::uint64_t address) {
  return reinterpret_cast<const T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// -1 unless it is one of the paths that we have made.
long descriptor_in(std::string_view path) {
  if (!path.starts_with(kDescriptorFolder)) return -1;
  long number = 0;
  for (const char digit : after(path, kDescriptorFolder.size())) number = 10 * number + digit - '0';
  return number;
}

std::string_view dynamic_strings(const link_map& library) {
  std::uint64_t start = 0;
  std::size_t size = 0;
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) start = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  return {at<char>(start < library.l_addr ? start + library.l_addr : start), size};
}

// The versions that a library needs are named in its dynamic strings, near the start of its file.
bool has_versions_for(const char* path, std::string_view libc_strings) {
  constexpr std::string_view kStart("\0GLIBC_", 7);
  static constinit std::array<char, 1U << 16U> head{};
  const long own = call_kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  const long size = call_kernel(SYS_read, own, head.data(), head.size());
  call_kernel(SYS_close, own);
  if (size <= 0) return false;
  const std::string_view text(head.data(), size);
  for (std::size_t start = 0; (start = text.find(kStart, start + 1)) != text.npos;) {
    const std::size_t end = text.find('\0', start + 1);
    if (end != text.npos && libc_strings.find({&text[start + 1], end - start}) == text.npos)
      return false;
  }
  return true;
}

Path terminated(std::string_view text) {
  Path path;
  std::size_t size = 0;
  for (; size < text.size() && size + 1 < path.size(); ++size) path[size] = text[size];
  path[size] = '\0';
  return path;
}

bool can_load(std::string_view preload, const link_map& libc) {
  bool can = !preload.empty();
  each_in_list(preload, [&](std::string_view path) {
    can = can && has_versions_for(terminated(path).data(), dynamic_strings(libc));
  });
  return can;
}

bool is_running_program(const char* path) {
  struct stat named {};
  struct stat running {};
  return path != nullptr && call_kernel(SYS_newfstatat, AT_FDCWD, path, &named) == 0 &&
         call_kernel(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &running) == 0 &&
         named.st_dev == running.st_dev && named.st_ino == running.st_ino;
}

std::uint64_t auxiliary_value(std::uint64_t type) {
  Strings end = program_environment + count_of(program_environment);
  for (const auto* entry = reinterpret_cast<const Elf64_auxv_t*>(end + 1); entry->a_type != AT_NULL;
       ++entry) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

// The kernel has put the interpreter, and perhaps an option, before a script's path.
Strings script_arguments(const char* script) {
  const std::size_t count = count_of(program_arguments);
  for (std::size_t i = 1; i < count && i <= 2; ++i) {
    if (std::string_view(program_arguments[i]) == script) return program_arguments + i;
  }
  return nullptr;
}

// By the path that it was started by, which names the process. It returns only on a failure.
void restart(Strings environment) {
  const char* path = at<char>(auxiliary_value(AT_EXECFN));
  if (path == nullptr) return;
  Strings arguments = is_running_program(path) ? program_arguments : script_arguments(path);
  if (arguments != nullptr) call_kernel(SYS_execve, path, arguments, environment);
}

// A loader that was started as a command has dropped its own arguments. The kernel still has them.
void restart_loader(Strings environment) {
  constexpr std::size_t kMaxSize = 1U << 17U;
  static constinit std::array<char, kMaxSize> text{};
  static constinit std::array<char*, kMaxSize / 8> words{};
  const long file = call_kernel(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  const long size = call_kernel(SYS_read, file, text.data(), text.size());
  call_kernel(SYS_close, file);
  std::size_t count = 0;
  long start = 0;
  for (; start < size && count + 1 < words.size(); start += std::ssize(or_empty(&text[start])) + 1)
    words[count++] = &text[start];
  if (Path path{};
      start == size && size > 0 && size < std::ssize(text) &&
      call_kernel(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path.data(), path.size() - 1) > 0)
    call_kernel(SYS_execve, path.data(), words.data(), environment);
}

void preload_and_restart(const link_map& libc) {
  const std::string_view preload = or_empty(value_in(program_environment, kAuditVariable));
  // Valgrind would lose a program that calls exec.
  const std::string_view theirs = or_empty(value_in(program_environment, kPreloadVariable));
  if (preload.empty() || theirs.find("vgpreload") != theirs.npos) return;
  EnvironmentCopy::with(program_environment, 1024, [&](EnvironmentCopy& copy) {
    const std::string_view list = copy.value("LD_AUDIT");
    const std::string_view own(list.data(), std::min(list.find(':'), list.size()));
    copy.edit_list("LD_AUDIT", "", own);
    copy.remove(kAuditVariable);
    if (can_load(preload, libc)) {
      copy.prepend(kPreloadVariable, preload);
      copy.prepend(kAsanVariable, kAsanOption);
    } else {
      copy.remove_if([](std::string_view entry) { return entry.starts_with("MPIWHY_"); });
      each_in_list(preload, [](std::string_view path) {
        call_kernel(SYS_fcntl, descriptor_in(path), F_SETFD, FD_CLOEXEC);
      });
    }
    if (!copy.is_whole()) return;
    call_kernel(SYS_fcntl, descriptor_in(own), F_SETFD, FD_CLOEXEC);
    auxiliary_value(AT_BASE) == 0 ? restart_loader(copy.get()) : restart(copy.get());
    call_kernel(SYS_fcntl, descriptor_in(own), F_SETFD, 0L);
  });
}

[[gnu::constructor]] void note_start(int /*count*/, Strings arguments, Strings environment) {
  program_arguments = arguments;
  program_environment = environment;
}

}  // namespace

extern "C" {
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default")]] unsigned la_version(unsigned /*version*/) { return 1; }

[[gnu::visibility("default")]] unsigned la_objopen(link_map* library, Lmid_t space,
                                                   std::uintptr_t* /*cookie*/) {
  if (space == LM_ID_BASE && program_arguments != nullptr &&
      or_empty(library->l_name).ends_with("/libc.so.6"))
    preload_and_restart(*library);
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
}

}  // namespace mpiwhy::preload
