! A kernel heats a rod step by step, and the host keeps track of its peak.
! The program is meant for managed memory, so it has no data clauses.
!
!   gfortran -g -fopenacc bug.f90 && accscope run --memory managed -- ./a.out
program thrash
  implicit none
  integer, parameter :: n = 100000, steps = 30
  real(8), allocatable :: heat(:), source(:)
  real(8) :: peak
  integer :: i, step

  allocate(heat(n), source(n))
  heat = 0
  source = [(sin(0.001d0 * i), i = 1, n)]
  do step = 1, steps
    !$acc parallel loop
    do i = 1, n
      heat(i) = 0.9d0 * heat(i) + source(i)
    end do
    peak = maxval(heat(:n / 2))
  end do
  print '(a, f0.4)', 'peak: ', peak
  deallocate(heat, source)
end program
