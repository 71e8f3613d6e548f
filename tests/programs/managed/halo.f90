! Exchanges large managed arrays, which MPI reads straight from the other rank's memory.
program halo
  use mpi
  use openacc
  implicit none
  integer, parameter :: n = 100000
  real(8), allocatable :: mine(:), theirs(:), other(:)
  integer :: rank, i, requests(2), error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call acc_set_device_num(rank, acc_device_nvidia)
  allocate(mine(n), theirs(n), other(n))
  !$acc parallel loop
  do i = 1, n
    mine(i) = rank + 1; theirs(i) = 0; other(i) = 0
  end do
  call MPI_Sendrecv(mine, n, MPI_REAL8, 1 - rank, 0, other, n, MPI_REAL8, 1 - rank, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Isend(mine, n, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Irecv(theirs, n, MPI_REAL8, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
  !$acc parallel loop
  do i = 1, n
    other(i) = other(i) + mine(i)
  end do
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  if (any(theirs /= 2 - rank) .or. any(other /= 3)) error stop
  call MPI_Finalize(error)
end program
