! Correct programs that a careless checker would flag.
module correct
  implicit none
  integer, parameter :: n = 40
  type :: patch
    integer :: cells
    real(8), allocatable :: used(:), unused(:)
  end type
contains

  subroutine smooth(u, count)
    integer :: count, i
    real(8) :: u(count), work(count)
    !$acc declare create(work)
    !$acc parallel loop present(u, work)
    do i = 1, count
      work(i) = u(i) + 1
    end do
    !$acc parallel loop present(u, work)
    do i = 2, count
      u(i) = work(i - 1)
    end do
  end subroutine

  subroutine automatic_scratch() bind(c) ! @ automatic_scratch
    real(8) :: u(n)
    u = 1
    !$acc data copy(u)
    call smooth(u, n)
    call smooth(u, n / 2)
    !$acc end data
    print *, sum(u)
  end subroutine

  subroutine inquiries() bind(c) ! @ inquiries
    real(8), allocatable :: u(:, :)
    allocate(u(n, n))
    !$acc data copyout(u)
    !$acc kernels
    u = 3
    !$acc end kernels
    print *, size(u), lbound(u), allocated(u)
    !$acc end data
    print *, sum(u)
  end subroutine

  subroutine one_member_mapped() bind(c) ! @ one_member_mapped
    type(patch) :: patches(2)
    integer :: p, i
    do p = 1, 2
      allocate(patches(p)%used(n), patches(p)%unused(n), source=1d0)
      patches(p)%cells = n
    end do
    !$acc enter data copyin(patches)
    do p = 1, 2
      !$acc enter data copyin(patches(p)%used)
    end do
    !$acc parallel loop present(patches)
    do p = 1, 2
      do i = 1, patches(p)%cells
        patches(p)%used(i) = p
      end do
    end do
    do p = 1, 2
      !$acc exit data copyout(patches(p)%used)
      print *, sum(patches(p)%used), sum(patches(p)%unused)
    end do
    !$acc exit data delete(patches)
  end subroutine

  subroutine swapped_pointers() bind(c) ! @ swapped_pointers
    real(8), allocatable, target :: a(:), b(:)
    real(8), pointer :: old(:), new(:), swap(:)
    integer :: step, i
    allocate(a(n), b(n), source=1d0)
    old => a
    new => b
    !$acc data copyin(a) create(b)
    do step = 1, 3
      !$acc parallel loop present(old, new)
      do i = 1, n
        new(i) = old(i) + i
      end do
      swap => old
      old => new
      new => swap
    end do
    !$acc update self(old)
    !$acc end data
    print *, sum(old)
  end subroutine

  subroutine add(u, extra)
    real(8) :: u(:)
    real(8), optional :: extra(:)
    integer :: i
    !$acc parallel loop copy(u) copyin(extra)
    do i = 1, size(u)
      if (present(extra)) u(i) = u(i) + extra(i)
    end do
  end subroutine

  subroutine columns_and_temporaries() bind(c) ! @ columns_and_temporaries
    real(8) :: u(n, 3)
    integer :: j
    u = 1
    do j = 1, 3
      call add(u(:, j))
      call add(u(:, j), 2 * u(:, 1))
    end do
    print *, sum(u)
  end subroutine

  subroutine private_arrays() bind(c) ! @ private_arrays
    real(8) :: column(4), u(n), peak
    integer :: i
    peak = 0
    !$acc parallel loop gang private(column) copyout(u) reduction(max: peak)
    do i = 1, n
      column = i
      u(i) = sum(column)
      peak = max(peak, u(i))
    end do
    column = 1
    print *, peak, sum(u), sum(column)
  end subroutine

  subroutine kernels_scalars() bind(c) ! @ kernels_scalars
    real(8) :: u(n), temporary
    integer :: i, step
    u = 0
    !$acc data copy(u)
    do step = 1, 30
      !$acc kernels
      do i = 1, n
        temporary = i + step
        u(i) = u(i) + temporary
      end do
      !$acc end kernels
    end do
    !$acc end data
    print *, sum(u)
  end subroutine
end module
