! A kernel adds 300 hits to the 7 that the host has counted.
program reduction
  implicit none
  integer :: hits, i
  hits = 0
  !$acc enter data copyin(hits)
  hits = 7
  !$acc parallel loop reduction(+:hits)
  do i = 1, 300
    hits = hits + 1
  end do
  !$acc exit data copyout(hits)
  print '(a,i0,a)', 'hits ', hits, ', expected 307'
  if (hits /= 307) call exit(1)
end program
