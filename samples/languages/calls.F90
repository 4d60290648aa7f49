! Rank 1 makes the named call from a module procedure, while the others sleep. It is built once for
! each of MPI's three Fortran interfaces. The communicator counts the ranks backwards.
!
!   mpirun -n 3 calls MPI_Recv [SEED]
module halo
#if defined(USE_F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS type(MPI_Status) :: status
#else
#if defined(USE_MPI)
  use mpi
#endif
#define HANDLE(kind) integer
#define STATUS integer :: status(MPI_STATUS_SIZE)
#endif
  implicit none
#if defined(USE_MPIF)
  include 'mpif.h'
#endif
  integer, parameter :: length = 200000
  integer :: cells(length), others(length)
contains
  subroutine exchange(name, peer, tag, communicator)
    character(*), intent(in) :: name
    integer, intent(in) :: peer, tag
    HANDLE(MPI_Comm), intent(in) :: communicator
    HANDLE(MPI_Request) :: request
    STATUS
    integer :: error

    select case (name)
    case ('MPI_Recv')
      call MPI_Recv(cells, length, MPI_INTEGER, peer, tag, communicator, status, error)
    case ('MPI_Send')
      call MPI_Send(cells, length, MPI_INTEGER, peer, tag, communicator, error)
    case ('MPI_Probe')
      call MPI_Probe(peer, tag, communicator, status, error)
    case ('MPI_Sendrecv')
      call MPI_Sendrecv(others, 1, MPI_INTEGER, peer, 0, cells, length, MPI_INTEGER, peer, tag, &
                        communicator, status, error)
    case ('MPI_Wait')
      call MPI_Irecv(cells, length, MPI_INTEGER, peer, tag, communicator, request, error)
      call MPI_Wait(request, status, error)
    case ('MPI_Allreduce')
      call MPI_Allreduce(others, cells, length, MPI_INTEGER, MPI_SUM, communicator, error)
    end select
    print *, 'it returned', error
  end subroutine
end module

program calls
  use halo
  implicit none
  HANDLE(MPI_Comm) :: backwards
  character(32) :: name, seed
  integer :: rank, ranks, tag, error

  call get_command_argument(1, name)
  call get_command_argument(2, seed)
  tag = 7
  if (seed /= '') read (seed, *) tag
  tag = mod(tag, 30000)
  call alarm(240, 0)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, backwards, error)
  print '(3(a, i0), a)', 'rank=', rank, ' pid=', getpid(), ' odd=1 peer=0 tag=', tag, ' ready=1'
  flush (6)
  if (rank /= 1) call sleep(240)
  call exchange(trim(name), ranks - 1, tag, backwards)
  call MPI_Finalize(error)
end program
