! One kernel chooses the size of a tile, and the next fills it.
program bounds
  implicit none
  integer :: tile(8, 8), rows, cols, i, j
  tile = 0; rows = 0; cols = 0
  !$acc data copy(tile) copyin(rows, cols)
  !$acc serial present(rows, cols)
  rows = 4; cols = 5
  !$acc end serial
  !$acc parallel loop collapse(2) present(tile, rows, cols)
  do j = 1, cols
    do i = 1, rows
      tile(i, j) = 1
    end do
  end do
  !$acc end data
  print '(a,i0,a)', 'filled ', sum(tile), ', expected 20'
  if (sum(tile) /= 20) call exit(1)
end program
