! Stores through a null pointer while variables of every kind that Fortran has are alive, for
! `mpiwhy print`. Build it after physics.f90. It takes no arguments.
module solver
  use physics
  implicit none

  type :: patch
    integer :: level
    type(material) :: wall
    real(8), allocatable :: flux(:)
    integer, allocatable :: children(:)
    type(material), pointer :: coating => null()
  end type

  real(8) :: tolerance = 1d-3
  logical :: is_restart = .false.
  integer, allocatable :: owners(:, :)
  real, allocatable :: unused_buffer(:)
  integer :: depth = 100  ! A local hides it.

contains

  subroutine relax(row, section, omega, label, sweeps)
    real(8), intent(in) :: row(0:)
    real(8), intent(in) :: section(:, :)
    real(8), intent(in) :: omega
    character(len=*), intent(in) :: label
    integer, value :: sweeps
    integer, save :: relax_calls = 0
    integer :: depth
    real(8) :: residual

    relax_calls = relax_calls + opaque(7)
    depth = opaque(3)
    residual = omega * sum(row) + section(1, 1)
    residual_log = residual
    call record(residual * depth + sweeps + len_trim(label) + relax_calls)
    call record(sum(row) + sum(section) + omega)
  end subroutine

  subroutine smooth(rows, columns, block, zone, weights)
    integer, intent(in) :: rows, columns
    real(8), intent(inout) :: block(rows, -1:columns)
    type(patch), intent(in) :: zone
    real, intent(in) :: weights(3)
    real(8) :: line(2:rows + 2)
    integer :: cell, pass
    real(8) :: elapsed
    integer :: exchanges
    common /timers/ elapsed, exchanges

    line = [(0.1d0 * cell, cell = 1, rows + 1)]
    cell = opaque(2)
    exchanges = exchanges + cell
    do pass = opaque(2), opaque(4)
      call relax(line, block(1:rows:2, 0:), opaque_real(1.65d0), 'red-black ', pass + 10)
    end do
    call record(block(1, 1) + weights(2) + zone%level + elapsed + cell)
  end subroutine

  subroutine simulate(title)
    character(len=*), intent(in) :: title
    real(8), allocatable, target :: u(:), field(:, :)
    real(8), allocatable :: scratch(:), time_step
    real(8), pointer :: every_third(:), backwards(:), no_section(:)
    integer, pointer :: counter
    integer, target :: iterations
    type(patch) :: fine
    type(material), target :: layers(2)
    real :: stencil(3)
    integer(1) :: tiny_count
    integer(2) :: offset
    integer(8) :: checksum
    real :: courant
    complex :: phase
    complex(8) :: mode
    logical :: has_converged
    logical(1) :: is_verbose
    character(len=10) :: scheme
    character(len=4) :: axis_names(2)
    integer :: point

    allocate(u(-3:8), field(0:3, -2:2), time_step, fine%flux(5:7))
    u = [(1d0 / (point + 4), point = -3, 8)]
    field = reshape([(0.5d0 * point, point = 1, 20)], [4, 5])
    point = opaque(-6)
    time_step = opaque_real(1d-8)
    every_third => u(-2:8:3)
    backwards => field(2, 2:-2:-1)
    no_section => null()
    iterations = opaque(250)
    counter => iterations
    layers = [material(1, 0.04d0, 'wool'), material(2, 401d0, 'copper')]
    fine%level = 3
    fine%wall = steel
    fine%flux = [1.5d0, -2.5d0, 1d300]
    fine%coating => layers(2)
    stencil = [0.1, -0.2, 0.3]
    tiny_count = int(opaque(-100), 1)
    offset = int(opaque(-30000), 2)
    checksum = opaque(-9) * 1000000000000_8
    courant = real(opaque_real(0.7d0))
    phase = cmplx(opaque(1), opaque(2))
    mode = cmplx(opaque_real(1.5d0), opaque_real(-0.1d0), 8)
    has_converged = opaque(0) > 0
    is_verbose = opaque(1) > 0
    write (scheme, '(a)') 'upwind'
    write (axis_names, '(a)') 'x', 'time'

    call smooth(opaque(4), opaque(3), field, fine, stencil)

    if (has_converged) allocate(scratch(point:0), source=0d0)
    if (is_verbose) print *, title, scheme, axis_names, every_third, backwards, counter, time_step
    print *, tiny_count + offset + checksum, courant * phase * mode, associated(no_section)
  end subroutine

end module

program kinds
  use solver
  implicit none
  real(8) :: elapsed
  integer :: exchanges, slot
  common /timers/ elapsed, exchanges

  elapsed = 12.75d0
  exchanges = 40
  tolerance = opaque_real(1d-12)
  is_restart = .true.
  total_steps = total_steps + 1
  allocate(owners(-1:1, 4:5), viscosity(0:2))
  owners = reshape([(11 * slot, slot = 1, 6)], [3, 2])
  slot = opaque(1)
  viscosity = [1d-3, 1.8d-5, 1.5d0]
  call simulate('heat equation')
  call record(tolerance + slot)
end program
