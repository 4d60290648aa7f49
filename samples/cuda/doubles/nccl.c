/* A test double of NCCL, libnccl.so.2, whose one call waits for ever for its peers. */
#include <sched.h>

volatile int nccl_peers_have_come;

int ncclGroupEnd(void) {
  while (!nccl_peers_have_come) sched_yield();
  return 0;
}
