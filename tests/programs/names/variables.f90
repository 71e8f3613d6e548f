! Each kind of Fortran variable. A comment after an arrow lists the next directive's items.
module fields
  implicit none
  real(8), allocatable :: speed(:), depth(:, :)
  real(4) :: table(0:7)
  integer, pointer :: mask(:)
end module

module renamed
  implicit none
  real(8) :: weights(5)
end module

program main
  use fields
  use renamed, only: w => weights
  use openacc
  implicit none
  integer, parameter :: n = 12
  real(8) :: local(n), plate(0:3, -1:4), outer(5), total, factor
  real(8), allocatable, target :: heap(:)
  real(8), pointer :: view(:)
  real(8), allocatable :: single
  complex(8) :: waves(3)
  character(6) :: labels(2)
  real :: first(4), second(4)
  common /shared/ first, second
  integer :: i

  allocate(speed(n), depth(3, 4), mask(n), heap(2 * n), single)
  speed = 1; depth = 2; mask = 3; heap = 4; local = 5; plate = 6; table = 7; w = 8
  single = 9; waves = 1; labels = 'x'; first = 1; second = 2; total = 0
  call random_number(factor)
  view => heap(5:8)

  ! => copyin speed; copyin depth; copyin mask; create table; copyin w
  !$acc enter data copyin(speed, depth, mask) create(table) copyin(w)

  ! => copy local; copyin plate; copyin waves; copyin labels; copyin second; copyin single
  !$ACC DATA COPY(Local) &   ! the call is given the last line
  !$acc   copyin(plate(:, 2:3), waves, &

  !$acc&  labels, second, single)

  ! => present speed; copy total; implicit copy local
  !$acc parallel loop present(speed) reduction(+:total)
  do i = 1, n
    total = total + speed(i) * local(i) * factor
  end do

  ! => firstprivate factor; implicit copy depth
  !$acc serial firstprivate(factor)
  depth(1, 1) = factor
  !$acc end serial
  !$acc end data

  ! => copyin view < heap
  !$acc enter data copyin(view)
  ! => delete view < heap
  !$acc exit data delete(view)

  ! => copyin heap
  call acc_copyin(heap)
  ! => use_device table; use_device w
  !$acc host_data use_device(table, w)
  !$acc end host_data
  ! => copyout heap; copyin table
  !$acc update self(heap(3:4)) device(table)
  ! => delete heap
  call acc_delete( &
    heap)

  call inner
  ! => delete speed; copyout depth; delete mask; delete table; delete w
  !$acc exit data delete(speed) copyout(depth) delete(mask, table, w)
contains
  subroutine inner
    real(8) :: own(6)
    ! => create own
    !$acc declare create(own)
    ! => copy outer; copy heap
    !$acc data copy(outer, heap)
    !$acc end data
  end subroutine
end program
