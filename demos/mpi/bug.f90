! Each rank finds a peak on its device, and a GPU-aware MPI finds the largest.
program ranks
  use mpi
  use openacc
  implicit none
  integer :: rank, ierr, peak(1)
  call mpi_init(ierr)
  call mpi_comm_rank(mpi_comm_world, rank, ierr)
  !$acc serial copyout(peak)
  peak(1) = 500 * (rank + 1)
  !$acc end serial
  call mpi_barrier(mpi_comm_world, ierr)
  !$acc host_data use_device(peak)
  call mpi_allreduce(mpi_in_place, peak, 1, mpi_integer, mpi_max, mpi_comm_world, ierr)
  !$acc end host_data
  print '(a,i0,a)', 'peak ', peak(1), ', expected 1000'
  call mpi_finalize(ierr)
  if (peak(1) /= 1000) call exit(1)
end program
