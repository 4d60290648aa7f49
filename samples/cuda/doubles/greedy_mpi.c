/* A test double, to be preloaded, of a CUDA-aware MPI that wants a context in MPI_Init. */
#include "runtime_api.h"

int PMPI_Init_thread(int* argc, char*** argv, int wanted, int* provided);

int MPI_Init_thread(int* argc, char*** argv, int wanted, int* provided) {
  const int result = PMPI_Init_thread(argc, argv, wanted, provided);
  cudaFree(NULL);
  return result;
}
