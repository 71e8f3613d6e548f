! One array replaces another, and a kernel sums it.
program freed
  implicit none
  real(8), allocatable :: old(:), fresh(:)
  real(8) :: total
  integer :: i
  allocate(old(500), source=1d0)
  !$acc enter data copyin(old)
  deallocate(old)
  allocate(fresh(500), source=2d0)
  total = 0
  !$acc parallel loop copyin(fresh) reduction(+:total)
  do i = 1, 500
    total = total + fresh(i)
  end do
  print '(a,i0,a)', 'total ', nint(total), ', expected 1000'
  if (total /= 1000) call exit(1)
end program
