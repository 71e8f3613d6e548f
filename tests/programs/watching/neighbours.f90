! A kernel reads two arrays that lie side by side, while a queued one writes the second.
program neighbours
  implicit none
  real(8), target :: both(200)
  both = 1
  call race(both(1:100), both(101:200))
contains
  subroutine race(first, second)
    real(8) :: first(100), second(100), total(100)
    integer :: i
    !$acc data copyin(first, second) copyout(total)
    !$acc parallel loop async(1)
    do i = 1, 100
      second(i) = 2.1d0
    end do
    !$acc parallel loop
    do i = 1, 100
      total(i) = first(i) + second(i)
    end do
    !$acc wait
    !$acc end data
    print *, sum(total)
  end subroutine
end program
