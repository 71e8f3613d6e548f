! Each of these reaches libgomp by one name, which then calls its C twin.
program routines
  use openacc
  implicit none
  real(8) :: a(10, 2), b(0:9), c(10)
  a = 1; b = 2; c = 3
  call acc_copyin(a)
  call acc_copyin(a)
  call acc_pcopyin(b, 80)
  call acc_create(c, 80_8)
  call acc_update_device(c)
  call acc_update_self_async(b(2:4), 1)
  call acc_wait(1)
  call acc_copyout(a)
  call acc_copyin_async(c, 2)
  call acc_wait_all()
end program
