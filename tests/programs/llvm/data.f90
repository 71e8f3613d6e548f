! flang 19 cannot link a kernel for LLVM's host device, so this only moves data.
program main
  implicit none
  real(8) :: x(100)
  real(8), allocatable :: y(:)
  allocate(y(100))
  x = 1
  y = 2
  !$omp target data map(to: x) map(tofrom: y)
  !$omp target update from(x)
  !$omp end target data
  if (y(100) /= 2) stop 1
  !$omp target enter data map(to: x)
end program
