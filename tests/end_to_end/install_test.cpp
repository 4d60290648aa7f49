// An installed tree that has been moved, the Debian package, and the tarball on an old system.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"
#include "support/old_glibc.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class Installed : public testing::Test {
 protected:
  Outcome sh(const std::string& script, const Words& arguments = {}) const {
    Outcome outcome = run({Words{"bash", "-ec", script, "bash"} + arguments,
                           {"MPIWHY_BUILD=" + build_path("")},
                           folder_.path()});
    EXPECT_EQ(outcome.status, 0) << script << "\n" << outcome.both();
    return outcome;
  }

  // A crash under `run`, which needs the preloads, and one in each debugger, which needs a replica.
  void expect_it_works(const std::string& prefix) const {
    const std::string program = folder_ / (prefix + "/bin/mpiwhy");
    const Outcome job = run({Words{program, "run", "--record", "--"} + launcher("openmpi") +
                                 Words{"-n", "2", sample("mpi_null.openmpi")},
                             {},
                             folder_.path()});
    EXPECT_THAT(job.errors, HasSubstr("[null-dereference]"));
    const Scratch cores;
    const std::string core =
        crash(cores, {sample("deepbind"), "plugin-frees", sample("libplugin.so")},
              {"LD_PRELOAD=libjemalloc.so.2"})
            .core;
    for (const Words& front :
         {Words{core}, Words{"gdb", "-nx", "-batch", "-ex", "mpiwhy", sample("deepbind"), core},
          Words{"lldb", "-x", "-b", "-o", "mpiwhy", sample("deepbind"), "-c", core}})
      EXPECT_THAT(run({Words{program} + front}).both(), HasSubstr("Cause (proved): memory from"))
          << front[0];
  }

  const Scratch folder_;
};

TEST_F(Installed, ATreeCanBeMoved) {
  sh(R"(cmake --install "$MPIWHY_BUILD" --prefix first; mv first second)");
  expect_it_works("second");
}

TEST_F(Installed, ThePackageAndTheTarball) {
  const std::string old = old_sysroot();
  MPIWHY_NEEDS(fs::exists(old), "glibc 2.17 is not in build/");
  const Words as_root = geteuid() == 0 ? Words{"unshare"} : Words{"unshare", "--map-root-user"};
  MPIWHY_NEEDS(run({as_root + Words{"--root=/", "true"}}).status == 0, "chroot is not allowed");
  sh(R"("$1" .; dpkg-deb -x ./*.deb deb; mkdir -p old/opt; tar xf ./*.tar.gz -C old/opt --strip-components 1)",
     {source_path("scripts/package.sh")});
  EXPECT_THAT(sh("dpkg-deb -f ./*.deb Depends").output, HasSubstr("libdw1"));
  expect_it_works("deb/usr");
  expect_it_works("old/opt");

  // A system of nothing but glibc 2.17, whose LD_PRELOAD has half an allocator.
  sh(R"(cp -a "$1/lib64/." old/lib64; mkdir old/proc old/tmp
        cc="cc --sysroot=$1 -B$1/usr/lib64 -L$1/usr/lib64 -O2 -D_GNU_SOURCE -I$2"
        $cc -shared -fPIC "$2/allocator/libraries/standin_malloc.c" -o old/lib64/libmpi.so.12 -pthread -ldl
        $cc "$2/allocator/partial_preload.c" -o old/app -pthread -ldl)",
     {old, source_path("samples")});
  write_file(folder_ / "enter.py",
             "import os, sys\nos.chroot('old')\nos.chdir('/tmp')\n"
             "os.execve(sys.argv[1], sys.argv[1:], {'LD_PRELOAD': '/lib64/libmpi.so.12'})\n");
  const Outcome outcome =
      run({as_root + Words{"--mount", "sh", "-c", R"(mkdir old/dev && mount --rbind /dev old/dev &&
      mount --rbind /proc old/proc && exec /usr/bin/python3 enter.py /opt/bin/mpiwhy run --record -- /app)"},
           {},
           folder_.path()});
  EXPECT_THAT(outcome.errors,
              testing::AllOf(HasSubstr("[allocator-mismatch]"), HasSubstr("glibc 2.17"),
                             testing::Not(HasSubstr("ld.so:"))));
}

TEST_F(Installed, TheManualAndTheCompletionHaveAllThatTheHelpHas) {
  const std::string manual =
      sh(R"(MANWIDTH=200 LC_ALL=C man --warnings -l "$MPIWHY_BUILD/share/man/man1/mpiwhy.1" 2>&1)")
          .output;
  EXPECT_THAT(manual, testing::Not(HasSubstr("warning")));
  const auto complete = [&](const std::string& word) {
    const std::string output = sh(R"(source "$MPIWHY_BUILD/share/bash-completion/completions/mpiwhy"
        COMP_WORDS=(mpiwhy "$2") COMP_CWORD=1; _mpiwhy "$1"; echo "${COMPREPLY[@]}")",
                                  {mpiwhy_path(), word})
                                   .output;
    const auto words = split(output, " \n");
    return Words(words.begin(), words.end());
  };
  EXPECT_THAT(complete("r"), ElementsAre("ranks", "run"));
  EXPECT_THAT(complete("--ha"), ElementsAre("--hang-after"));
  EXPECT_THAT(complete("-"), Contains("--pid"));
  for (const std::string& word : complete("") + complete("-")) EXPECT_THAT(manual, HasSubstr(word));
  const std::string help = shell({"--help"}).output;
  for (const std::string_view line : split(help, "\n")) EXPECT_LE(line.size(), 80) << line;
}

}  // namespace
}  // namespace mpiwhy::test
