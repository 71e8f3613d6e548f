! OpenACC from Fortran, where descriptors and pointers are mapped along with the data.
module operations
  use iso_c_binding
  use openacc
  implicit none
  integer, parameter :: n = 8
  type :: grid
    integer :: cells
    real(8), allocatable :: rho(:)
  end type
  real(8), allocatable, target :: a(:)
  real(8), pointer :: p(:, :)
  real(8), target :: fixed(n), scalar
  type(grid), target :: g

  interface
    integer(c_int) function draw(choices) bind(c)
      import
      integer(c_int), value :: choices
    end function
    subroutine done(what) bind(c)
      import
      character(c_char) :: what(*)
    end subroutine
    subroutine inside(what) bind(c)
      import
      character(c_char) :: what(*)
    end subroutine
    subroutine ask(host, bytes) bind(c)
      import
      type(c_ptr), value :: host
      integer(c_size_t), value :: bytes
    end subroutine
    ! descriptors.c receives the address of the descriptor itself.
    subroutine ask_allocatable(array)
      real(8), allocatable :: array(:)
    end subroutine
    subroutine ask_pointer(array)
      real(8), pointer :: array(:, :)
    end subroutine
  end interface

contains

  subroutine prepare() bind(c)
    allocate(a(n), p(n, 2), g%rho(n))
  end subroutine

  subroutine probe() bind(c)
    call ask(c_loc(a), 8_c_size_t * n)
    call ask(c_loc(p), 16_c_size_t * n)
    call ask(c_loc(fixed), 8_c_size_t * n)
    call ask(c_loc(scalar), 8_c_size_t)
    call ask(c_loc(g%cells), 4_c_size_t)
    call ask(c_loc(g%rho), 8_c_size_t * n)
    call ask_allocatable(a)
    call ask_pointer(p)
  end subroutine

  recursive subroutine assumed_shape(x)
    real(8) :: x(:)
    !$acc data copy(x)
    call inside('data copy(x), of assumed shape' // c_null_char)
    !$acc end data
  end subroutine

  recursive subroutine explicit_shape(x, count)
    integer :: count
    real(8) :: x(count)
    !$acc data copyin(x)
    call inside('data copyin(x), of explicit shape' // c_null_char)
    !$acc end data
  end subroutine

  recursive subroutine step() bind(c)
    character(8) :: name
    integer :: choice
    choice = draw(26)
    write (name, '(a, i0, a)') 'case ', choice, c_null_char
    select case (choice)
    case (0)
      !$acc enter data copyin(a)
    case (1)
      !$acc enter data create(p) copyin(fixed, scalar)
    case (2)
      !$acc exit data copyout(a)
    case (3)
      !$acc exit data delete(p) copyout(fixed, scalar)
    case (4)
      !$acc exit data delete(a, p, fixed) finalize
    case (5)
      !$acc update self(a, p) device(fixed) if_present
    case (6)
      !$acc data copy(a, scalar)
      call inside(name)
      !$acc end data
    case (7)
      !$acc data copyin(p) create(fixed)
      call inside(name)
      !$acc end data
    case (8)
      if (.not. acc_is_present(a)) return
      !$acc data present(a(2:5))
      call inside(name)
      !$acc end data
    case (9)
      !$acc parallel copy(a, p) copyin(fixed)
      !$acc end parallel
    case (10)
      !$acc parallel no_create(a, fixed)
      !$acc end parallel
    case (11)
      call assumed_shape(a)
    case (12)
      call explicit_shape(fixed, n)
    case (13)
      call acc_copyin(fixed)
    case (14)
      call acc_create(fixed, 8 * n)
    case (15)
      call acc_copyout(fixed, 8_8 * n)
    case (16)
      call acc_delete_finalize(fixed)
    case (17)
      call acc_copyin_async(scalar, 8, 1)
    case (18)
      call acc_delete_async(scalar, 8, 1)
    case (19)
      !$acc data copyin(g)
      !$acc data copy(g%rho)
      call inside(name)
      !$acc end data
      !$acc end data
    case (20)
      !$acc enter data copyin(g)
      !$acc enter data copyin(g%rho)
      call inside(name)
      !$acc exit data copyout(g%rho)
      !$acc exit data delete(g)
    case (21)
      !$acc enter data copyin(a) async(2)
    case (22)
      !$acc exit data copyout(a) async(2)
    case (23)
      !$acc wait
    case (24)
      !$acc exit data copyout(p)
    case (25)
      !$acc exit data delete(a)
    end select
    call done(name)
  end subroutine
end module
