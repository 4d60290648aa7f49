! Rank 1 writes through a null pointer, or past an array's bounds; gfortran's runtime reports it.
!
!   mpirun -n 2 fails_fortran null|bounds
module grid
  implicit none
contains
  subroutine refine(cells)
    integer, pointer :: cells
    cells = 1 ! the faulting line
  end subroutine
end module

program fails
  use mpi
  use grid
  implicit none
  integer :: rank, error, edges(4)
  integer, pointer :: cells => null()
  character(len=16) :: mode

  call get_command_argument(1, mode)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 1 .and. mode == 'null') call refine(cells)
  if (rank == 1 .and. mode == 'bounds') edges(rank + 4) = 1
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
