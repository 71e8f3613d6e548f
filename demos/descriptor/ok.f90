! The parent, which holds the descriptor, is mapped first, and then the array through it.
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
  !$acc enter data copyin(h)
  !$acc enter data copyin(h%bins)
  !$acc parallel loop default(present)
  do i = 1, 500
    h%bins(i) = 1
  end do
  !$acc exit data copyout(h%bins)
  !$acc exit data delete(h)
  print '(a,i0,a)', 'total ', sum(storage), ', expected 500'
  if (sum(storage) /= 500) call exit(1)
end program
