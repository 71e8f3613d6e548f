! Fortran's input into stale arrays, its output beside them, and its own SIGSEGV handler.
program files
  implicit none
  integer, parameter :: n = 60000
  real(8), allocatable :: u(:), input(:)
  real(8) :: few(4)
  character(40) :: text = '1 2 3 4'
  integer :: record, stream, i
  input = [(real(i, 8), i = 1, n)]
  allocate(u(n))
  open (newunit=record, status='scratch', form='unformatted')
  open (newunit=stream, status='scratch', access='stream', asynchronous='yes')
  write (record) input
  write (stream) input
  rewind (record)
  !$acc data create(u, few)
  call spoil()
  read (record) u
  read (text, *) few
  call total()
  call spoil()
  read (stream, pos=1, asynchronous='yes') u
  wait (stream)
  few = 0
  call total()
  call spoil()
  !$acc update self(u(1000:40000), few(2:3))
  write (record) u(1000:40000)
  print *, u(1000:1002), few(2:3)
  !$acc end data
contains
  subroutine spoil()
    !$acc kernels present(u, few)
    u = 7
    few = 7
    !$acc end kernels
  end subroutine

  subroutine total()
    real(8) :: sum
    integer :: k
    sum = 0
    !$acc update device(u, few)
    !$acc parallel loop present(u, few) reduction(+: sum)
    do k = 1, n
      sum = sum + u(k) + few(1 + mod(k, 4))
    end do
    print *, sum
  end subroutine
end program
