! With "bounds", it runs past an array's end; otherwise past a component's second dimension.
program bad_arrays
  use mpi_f08
  implicit none
  type :: field
    real(8), allocatable :: flux(:, :)
  end type
  type(field) :: state
  real(8), allocatable :: u(:)
  character(16) :: mode
  integer :: i

  call MPI_Init()
  call get_command_argument(1, mode)
  allocate (u(10), source=1d0)
  if (mode == 'bounds') then
    do i = 1, 11
      u(i) = i ! bounds
    end do
  end if
  allocate (state%flux(-1:2, 0:3), source=0d0)
  i = 4
  u(1) = u(2) + &
         state%flux(1, i) ! second dimension
  print *, u(1)
  call MPI_Finalize()
end program
