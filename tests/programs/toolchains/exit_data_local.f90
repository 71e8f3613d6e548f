! Correct by the OpenACC specification. One routine's array takes the stack that another's descriptor had.
program p
  call first()
  call second()
contains
  subroutine first()
    real(8), allocatable :: w(:)
    allocate(w(100), source=1d0)
    !$acc enter data copyin(w)
    !$acc exit data delete(w)
  end subroutine

  subroutine second()
    real(8) :: b(1000)
    !$acc parallel loop copyout(b)
    do i = 1, 1000
      b(i) = 2
    end do
    print '(i0)', nint(sum(b))
  end subroutine
end
