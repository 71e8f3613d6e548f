! One queued kernel sums a flux, and the next spreads it along an edge.
program async
  implicit none
  real(8) :: cell(200), edge(200), flux
  integer :: i
  cell = 2
  flux = 0
  !$acc data copyin(cell) copyout(edge)
  !$acc parallel loop reduction(+:flux) async(1)
  do i = 1, 200
    flux = flux + cell(i)
  end do
  !$acc parallel loop async(1)
  do i = 1, 200
    edge(i) = flux
  end do
  !$acc wait
  !$acc end data
  print '(a,i0,a)', 'edge ', nint(edge(1)), ', expected 400'
  if (edge(1) /= 400) call exit(1)
end program
