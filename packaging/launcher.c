/* Starts one of the tarball's programs on the loader and the libraries that come with it. It is
 * static, so neither the system's glibc nor a preload matters to it.
 *
 *   PREFIX/bin/mpiwhy                  runs PREFIX/runtime/mpiwhy.real
 *   PREFIX/libexec/mpiwhy/mpiwhy-nvml  runs PREFIX/runtime/mpiwhy-nvml.real
 *
 * The loader is PREFIX/runtime/mpiwhy, so the process keeps its name, and finds PREFIX as usual.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char* cut_last_part(char* path) {
  char* slash = strrchr(path, '/');
  if (slash == NULL) return "";
  *slash = '\0';
  return slash + 1;
}

int main(int argc, char** argv) {
  static char prefix[PATH_MAX];
  char** command = calloc(argc + 5, sizeof *command);
  if (command != NULL && argc > 0 && readlink("/proc/self/exe", prefix, sizeof prefix - 1) > 0) {
    const char* name = cut_last_part(prefix);
    if (strcmp(cut_last_part(prefix), "bin") != 0) cut_last_part(prefix);
    const char* theirs = getenv("LD_LIBRARY_PATH"); /* NVML may be there. */
    const char* preload = getenv("LD_PRELOAD");     /* The engine puts it back. */
    if (preload != NULL) setenv("MPIWHY_KEPT_PRELOAD", preload, 1);
    unsetenv("LD_PRELOAD");
    command[1] = "--library-path";
    memcpy(command + 4, argv + 1, argc * sizeof *argv);
    if (asprintf(&command[0], "%s/runtime/mpiwhy", prefix) > 0 &&
        asprintf(&command[2], "$ORIGIN%s%s", theirs != NULL && *theirs != '\0' ? ":" : "",
                 theirs != NULL ? theirs : "") > 0 &&
        asprintf(&command[3], "%s/runtime/%s.real", prefix, name) > 0)
      execv(command[0], command);
  }
  fprintf(stderr, "mpiwhy: cannot start what is in %s/runtime: %s\n", prefix, strerror(errno));
  return 2;
}
