! Scalars and temporary descriptors must reach an async kernel as they were at its launch.
program queues
  use openacc
  implicit none
  real(8), allocatable :: u(:), v(:)
  integer :: step
  allocate(u(8), v(8), source=0d0)
  !$acc enter data copyin(u, v) async(1)
  do step = 1, 3
    call advance(u, real(step, 8))
    call advance(v, 2d0 * step)
  end do
  !$acc exit data copyout(u, v) async(1)
  do while (.not. acc_async_test(1))
  end do
  print '(i0, 1x, i0)', nint(u(8)), nint(v(8))
contains
  subroutine advance(field, dt)
    real(8) :: field(:), dt
    integer :: i
    !$acc parallel loop present(field) async(1)
    do i = 1, size(field)
      field(i) = 10 * field(i) + dt
    end do
  end subroutine
end program
