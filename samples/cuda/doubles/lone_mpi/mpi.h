/* The interface of lone_mpi.c. */
#pragma once

typedef int MPI_Comm;
enum { MPI_COMM_WORLD = 0x44000000, MPI_COMM_NULL = 0, MPI_INT = 4, MPI_SUM = 0 };
enum { MPI_THREAD_SINGLE = 0, MPI_THREAD_MULTIPLE = 3 };
#define MPI_STATUS_IGNORE ((void*)1)

int MPI_Init_thread(int* argc, char*** argv, int wanted, int* provided);
int MPI_Finalize(void);
int MPI_Comm_rank(MPI_Comm communicator, int* rank);
int MPI_Comm_size(MPI_Comm communicator, int* size);
int MPI_Barrier(MPI_Comm communicator);
int MPI_Send(const void* buffer, int count, int type, int to, int tag, MPI_Comm communicator);
int MPI_Recv(void* buffer, int count, int type, int from, int tag, MPI_Comm communicator,
             void* status);
/* hang.h names these, but the CUDA samples do not call them. */
int MPI_Comm_split(MPI_Comm communicator, int colour, int key, MPI_Comm* part);
int MPI_Allreduce(const void* from, void* to, int count, int type, int op, MPI_Comm communicator);
