! Dummy arguments, most of which have no location at -O2.
module steps
  implicit none
  real(8), allocatable :: store(:)
contains
  subroutine explicit(n, a, b, c)
    integer :: n, i
    real(8) :: a(n), b(n), c(n), scratch(n)
    ! => copyin a < u; copyin b < v; create scratch
    !$acc enter data copyin(a, b) create(scratch)
    ! => present a < u; implicit copy b < v; implicit copy c < store; implicit copy scratch
    !$acc parallel loop present(a)
    do i = 1, size(a)
      scratch(i) = b(i) + c(i)
      a(i) = scratch(i)
    end do
    ! => copyout b < v; copyout a < u
    !$acc update self(b(2:3), a)
    ! => delete b < v; delete scratch; delete a < u
    !$acc exit data delete(b, scratch, a)
  end subroutine

  subroutine assumed(grid, list, part, rest, maybe)
    real(8) :: grid(:, :), part(2), rest(*)
    real(8), allocatable :: list(:)
    real(8), optional :: maybe(:)
    ! => copy grid < plane; copy list < u; copy rest < v
    !$acc data copy(grid, list, rest(2:4))
    ! => use_device grid < plane; use_device part < u
    !$acc host_data use_device(grid, part)
    !$acc end host_data
    !$acc end data
    if (present(maybe)) call column(maybe)
  end subroutine

  subroutine column(slab)
    real(8) :: slab(3)
    ! => copy slab < plane
    !$acc data copy(slab)
    !$acc end data
  end subroutine

  subroutine packed(part)
    real(8) :: part(4)
    ! => copyin temporary part < u
    !$acc data copyin(part)
    !$acc end data
  end subroutine
end module

program main
  use steps
  implicit none
  real(8), allocatable :: u(:), v(:)
  real(8), save :: plane(3, 400)
  integer :: n, k
  n = 8 + command_argument_count()
  allocate(u(n), v(n), store(n))
  u = 1; v = 2; store = 3; plane = 4
  call explicit(n, u, v, store)
  do k = 1, 400
    call assumed(plane, u, u(3:4), v, plane(:, k))
  end do
  call packed(u(1:n:2))
  ! => copyin u; copyin v
  !$acc data copyin(u, v)
  !$acc end data
end program
