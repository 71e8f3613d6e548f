! A current slowed by bottom drag. One of its fields never reaches the device.
module basin
  implicit none
  type mesh
    integer :: cells
    real(8), allocatable :: dx(:)
  end type
  type(mesh) :: grid
  real(8), allocatable :: u(:), v(:), depth(:), drag(:)
  real(8) :: coef(4) = [9.81d0, 0.5d0, 0.1d0, 0.01d0]
  !$acc declare copyin(coef)
contains
  subroutine setup(n)
    integer, intent(in) :: n
    allocate(u(n), v(n), depth(n), drag(n), grid%dx(n))
    grid%cells = n
    grid%dx = 250; u = 0; v = 1; depth = 40; drag = 0.02d0
    !$acc enter data copyin(u, v, depth)
    !$acc enter data copyin(grid)
    !$acc enter data copyin(grid%dx)
  end subroutine

  subroutine push(n)
    integer, intent(in) :: n
    integer :: i
    !$acc parallel loop present(u, depth, grid)
    do i = 1, n
      u(i) = u(i) + coef(1) * depth(i) / grid%dx(i)
    end do
  end subroutine

  subroutine brake(n)
    integer, intent(in) :: n
    integer :: i
    !$acc parallel loop present(u, v, drag)
    do i = 1, n
      u(i) = u(i) * (1 - drag(i))
      v(i) = v(i) * (1 - drag(i))
    end do
  end subroutine
end module

program ocean
  use basin
  implicit none
  integer, parameter :: n = 200
  integer :: step
  call setup(n)
  do step = 1, 8
    call push(n)
    if (step > 3) call brake(n)
    if (mod(step, 2) == 0) then
      !$acc update self(u)
      print '(a,i0,a,f7.3)', 'step ', step, ': u = ', u(1)
    end if
  end do
  !$acc exit data delete(grid%dx)
  !$acc exit data delete(u, v, depth, drag, grid)
end program
