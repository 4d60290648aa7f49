! The module that kinds.f90 takes from another file.
module physics
  implicit none

  type :: material
    integer :: id
    real(8) :: conductivity
    character(len=8) :: tag
  end type

  integer(8) :: total_steps = 5000000000_8
  real(8) :: gravity(3) = [0d0, 0.1d0, -9.81d0]
  character(len=12) :: case_name = 'cavity'
  type(material) :: steel = material(26, 50.2d0, 'steel')
  real(8), allocatable :: viscosity(:)
  ! Null, which only this file knows.
  real(8), pointer, volatile :: residual_log => null()
  integer, private :: record_count = 0

contains

  ! The optimizer cannot see through these, so their arguments stay alive and their results unknown.
  subroutine record(number)
    real(8), value :: number
    if (number > 0) record_count = record_count + 1
  end subroutine

  integer function opaque(whole)
    integer, value :: whole
    opaque = whole
  end function

  real(8) function opaque_real(number)
    real(8), value :: number
    opaque_real = number
  end function

end module
