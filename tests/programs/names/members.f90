! Components of derived types.
module mesh
  implicit none
  type base
    real(8), allocatable :: rho(:)
  end type
  type, extends(base) :: block
    integer :: n
    real(8), pointer :: flux(:)
    real(8) :: corner(4)
    type(base) :: halo
  end type
  type(block) :: world
contains
  subroutine upload(self)
    class(block) :: self
    ! => copyin self%rho < box%rho; attach self%rho; copyin self%flux < box%flux; attach self%flux
    !$acc enter data copyin(self%rho, self%flux)
  end subroutine

  subroutine bare(n, a)
    integer :: n
    real(8) :: a(n)
    ! => copy a < levels(2)%rho
    !$acc data copy(a)
    !$acc end data
  end subroutine

  subroutine inline(a)
    real(8) :: a(4)
    ! => copy a < world%corner
    !$acc data copy(a)
    !$acc end data
  end subroutine
end module

program main
  use mesh
  implicit none
  type(block) :: box
  type(block), allocatable :: levels(:)
  integer :: i, k
  allocate(box%rho(9), box%flux(9), box%halo%rho(3), levels(3), world%rho(2))
  box%rho = 1; box%flux = 2; box%n = 9
  ! => copyin box
  !$acc enter data copyin(box)
  call upload(box)
  ! => create box%halo; copyin box%halo%rho; attach box%halo%rho
  !$acc enter data copyin(box % halo % rho)
  ! => implicit present box
  !$acc parallel loop default(present)
  do i = 1, 9
    box%rho(i) = box%flux(i)
  end do
  ! => copyout box%corner
  !$acc update self(box%corner)
  ! => detach box%flux
  !$acc exit data detach(box%flux)

  do k = 1, 3
    allocate(levels(k)%rho(5))
  end do
  call bare(5, levels(2)%rho)
  call inline(world%corner)
  ! => copyin levels
  !$acc enter data copyin(levels)
  do k = 2, 3
    ! => create levels(2)%rho; attach levels(2)%rho; create levels(3)%rho; attach levels(3)%rho
    !$acc enter data create(levels(k)%rho)
  end do
end program
