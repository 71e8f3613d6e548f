! Asks OpenACC and OpenMP where it runs, in a kernel and on the host.
program where
  use openacc
  use omp_lib
  implicit none
  logical :: inside(3)
  integer :: number
  !$acc serial copyout(inside)
  inside = [acc_on_device(acc_device_host), acc_on_device(acc_device_not_host), acc_on_device(acc_device_nvidia)]
  !$acc end serial
  !$omp target device(1) map(from: number)
  number = omp_get_device_num()
  !$omp end target
  print '(4l1, i2)', inside, acc_on_device(acc_device_host), number
end
