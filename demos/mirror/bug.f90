! A kernel fills a local work array with weighted cells, and the host sums it.
! The program is meant for managed memory, which the host and the device share.
!
!   gfortran -g -fopenacc bug.f90 && accscope run --memory managed -- ./a.out
program mirror
  implicit none
  integer, parameter :: n = 4096
  real(8), allocatable :: field(:)
  real(8) :: weights(512)

  allocate(field(n))
  field = 1
  weights = 2
  print '(a, f0.1)', 'total: ', weighted_total(n)
  deallocate(field)

contains

  real(8) function weighted_total(count)
    integer, intent(in) :: count
    real(8) :: work(count)
    integer :: i
    !$acc declare create(work)

    work = 0
    !$acc parallel loop copyin(field, weights) present(work)
    do i = 1, count
      work(i) = field(i) * weights(mod(i, 512) + 1)
    end do
    weighted_total = sum(work)
  end function
end program
