/* A wrapper that starts a program with an empty environment, and ends as that does.
 *
 *   clears_environment execve|execle|execl|execlp|fexecve|spawn|system|popen PROGRAM ARGUMENT
 */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "truth.h"

static int spawn_without_descriptors(char** words) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = STDERR_FILENO + 1; number < 1000; ++number)
    posix_spawn_file_actions_addclose(&actions, number);
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, words[0], &actions, NULL, words, (char*[]){NULL}) == 0)
    waitpid(child, &status, 0);
  return status;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  char* nothing[] = {NULL};
  char command[4096];
  snprintf(command, sizeof command, "'%s' %s", argv[2], argv[3]);
  clearenv();
  int status = -1;
  if (is_mode(argc, argv, "execve")) execve(argv[2], argv + 2, nothing);
  if (is_mode(argc, argv, "execle")) execle(argv[2], argv[2], argv[3], NULL, nothing);
  if (is_mode(argc, argv, "execl")) execl(argv[2], argv[2], argv[3], NULL);
  if (is_mode(argc, argv, "execlp")) execlp(argv[2], argv[2], argv[3], NULL);
  if (is_mode(argc, argv, "fexecve")) fexecve(open(argv[2], O_RDONLY), argv + 2, nothing);
  if (is_mode(argc, argv, "spawn")) status = spawn_without_descriptors(argv + 2);
  if (is_mode(argc, argv, "system")) status = system(command);
  if (is_mode(argc, argv, "popen")) status = pclose(popen(command, "w"));
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
