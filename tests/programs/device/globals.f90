! A module's `declare`d scalar, array and allocatable.
module constants
  implicit none
  real(8) :: gain = 2, table(4)
  real(8), allocatable :: field(:)
  !$acc declare copyin(gain) create(table, field)
contains
  real(8) function scaled(i)
    !$acc routine seq
    integer, value :: i
    scaled = gain * table(i)
  end function
end module

program globals
  use constants
  use openacc
  implicit none
  integer :: i
  table = [1, 2, 3, 4]
  !$acc update device(table(1:4))
  table = 0
  gain = 100
  allocate(field(4), source=0d0)
  ! libgomp 12 fails an assertion if a directive does this.
  call acc_create(field)
  !$acc parallel loop present(field)
  do i = 1, 4
    field(i) = scaled(i)
  end do
  write (*, '(i0, 1x)', advance='no') nint(sum(field))
  !$acc update self(field(1:4))
  print '(i0)', nint(sum(field))
  call acc_delete(field)
end program
