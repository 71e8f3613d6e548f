! A kernel fills an array that it reaches through a pointer member.
program descriptor
  implicit none
  type histogram
    integer, pointer :: bins(:)
  end type
  type(histogram) :: h
  integer, pointer :: storage(:)
  integer :: i
  allocate(storage(500), source=0)
  h%bins => storage
  !$acc enter data copyin(storage)
  !$acc parallel loop default(present)
  do i = 1, 500
    h%bins(i) = 1
  end do
  !$acc exit data copyout(storage)
  print '(a,i0,a)', 'total ', sum(storage), ', expected 500'
  if (sum(storage) /= 500) call exit(1)
end program
