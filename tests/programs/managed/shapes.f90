! Every shape in which gfortran passes heap data. With no copy back, only shared memory gives the
! right answer.
module fields
  implicit none
  real(8), allocatable :: shared(:)
  !$acc declare create(shared)
  type grid
    integer :: n
    real(8), allocatable :: dx(:)
  end type
contains
  subroutine assumed(a)
    real(8) :: a(:)
    integer :: i
    !$acc parallel loop present(a)
    do i = 1, size(a)
      a(i) = a(i) + 1
    end do
  end subroutine
  subroutine explicit(a, n)
    integer :: n, i
    real(8) :: a(n)
    !$acc parallel loop copy(a(2:n)) async(1)
    do i = 2, n
      a(i) = a(i) + 1
    end do
    !$acc wait
  end subroutine
  subroutine owned(a)
    real(8), allocatable :: a(:)
    integer :: i
    !$acc data copy(a)
    !$acc parallel loop default(present)
    do i = 1, size(a)
      a(i) = a(i) + 1
    end do
    !$acc end data
  end subroutine
end module

program shapes
  use fields
  use openacc
  implicit none
  integer, parameter :: n = 2000
  real(8), allocatable :: u(:)
  real(8) :: fixed(n), total
  type(grid) :: near, alone
  type(grid), allocatable :: far
  integer :: i, round

  do round = 1, 2
    allocate(u(n), shared(n), near%dx(n), alone%dx(n), far)
    allocate(far%dx(n))
    !$acc enter data create(u, shared) copyin(near, far)
    !$acc enter data create(near%dx, far%dx)
    u = 1; shared = 2; near%dx = 3; far%dx = 4; alone%dx = 5; fixed = 6
    call assumed(u)
    call explicit(u, n)
    call owned(u)
    total = 0
    !$acc parallel loop present(near, far) copyin(fixed, alone%dx) reduction(+:total)
    do i = 1, n
      total = total + u(i) + shared(i) + near%dx(i) + far%dx(i) + alone%dx(i) + fixed(i)
      near%dx(i) = 7
    end do
    !$acc update self(u, near%dx)
    print '(i0, 1x, i0, 1x, l1)', nint(total), nint(sum(near%dx)), acc_is_present(u)
    !$acc exit data delete(near%dx, far%dx)
    !$acc exit data delete(u, shared, near, far)
    deallocate(u, shared, near%dx, alone%dx, far)
  end do
end program
