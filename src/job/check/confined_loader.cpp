#include "job/check/confined_loader.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/file.h"
#include "base/owner.h"
#include "base/spawn.h"
#include "process/seccomp_filter.h"

namespace mpiwhy {
namespace {

constexpr int kCannotStart = 127;
constexpr int kFaccessat2 = 439;  // Older headers lack its number.

// Any other system call fails with ENOSYS, which a loader is prepared for.
std::optional<std::string> make_filter() {
  SeccompFilter filter(SCMP_ACT_ERRNO(ENOSYS));
  constexpr int kChanges = O_ACCMODE | O_CREAT | O_TRUNC;
  filter.add(SCMP_ACT_ALLOW, SCMP_SYS(open), {{1, SCMP_CMP_MASKED_EQ, kChanges, O_RDONLY}});
  filter.add(SCMP_ACT_ALLOW, SYS_openat, {{2, SCMP_CMP_MASKED_EQ, kChanges, O_RDONLY}});
  for (const int call : {SYS_read,
                         SYS_pread64,
                         SYS_lseek,
                         SYS_close,
                         SYS_write,
                         SYS_writev,
                         SCMP_SYS(stat),
                         SCMP_SYS(lstat),
                         SYS_fstat,
                         SYS_newfstatat,
                         SYS_statx,
                         SCMP_SYS(access),
                         SYS_faccessat,
                         kFaccessat2,
                         SCMP_SYS(readlink),
                         SYS_readlinkat,
                         SYS_getcwd,
                         SYS_uname,
                         SYS_mmap,
                         SYS_mprotect,
                         SYS_munmap,
                         SYS_brk,
                         SCMP_SYS(arch_prctl),
                         SYS_set_tid_address,
                         SYS_set_robust_list,
                         SYS_getpid,
                         SYS_getrandom,
                         SYS_execve,
                         SYS_exit,
                         SYS_exit_group}) {
    filter.add(SCMP_ACT_ALLOW, call);
  }
  return filter.program();
}

[[noreturn]] void give_up(std::string_view reason) {
  write_all(STDERR_FILENO, reason);
  _exit(kCannotStart);
}

}  // namespace

pid_t start_confined_loader(const LoaderCommand& command,
                            const std::vector<std::string>& environment, int output, int errors) {
  std::string filter = make_filter().value_or("");
  const sock_fprog program{static_cast<std::uint16_t>(filter.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(filter.data())};
  const bool may_go_unconfined = is_safe_from_other_users(command.program);
  const std::vector<std::string> words = {command.name, command.program};
  const std::vector<char*> arguments = null_terminated(words);
  const std::vector<char*> variables = null_terminated(environment);
  const std::vector<int> inherited = numbered_entries("/proc/self/fd");
  const pid_t pid = fork();
  if (pid < 0) throw Error("cannot be listed: {}", error_text(errno));
  if (pid > 0) return pid;

  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
  for (const int number : inherited) {
    if (number != STDOUT_FILENO && number != STDERR_FILENO) close(number);
  }
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const bool is_confined = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  if (!is_confined && !may_go_unconfined)
    give_up("another user can change it, and there is no seccomp here to confine its loader");
  execve(command.file.c_str(), arguments.data(), variables.data());
  give_up("its loader cannot be started");
}

}  // namespace mpiwhy
