! Macros in clauses, and conditionals among a directive's lines.
#define WIND w
#define TRACER(n) q(:, :, n)
#define DENSITY this%rho
module dynamics
  implicit none
  type state
    real(8), allocatable :: rho(:), temp(:)
  end type
  real(8) :: temp(4)
contains
  subroutine macros(u, w, q)
    real(8) :: u(4), w(4), q(2, 2, 2)
    ! => copy u; copy w; copy q
    !$acc data copy(u, WIND, TRACER(2))
    !$acc end data
  end subroutine

  subroutine members(this)
    type(state) :: this
    ! => copyin this%rho; copyin temp
    !$acc update device(DENSITY, temp) if_present
  end subroutine

  subroutine two_beginnings(u, w, x)
    real(8) :: u(4), w(4), x(4)
#ifndef MOIST
    ! => copy w; copy u
    !$acc data copy(w, &
#else
    !$acc data copy(x, &
#endif
    !$acc u)
    !$acc end data
  end subroutine

  subroutine two_endings(u, w, x)
    real(8) :: u(4), w(4), x(4)
    ! => copy u; copy w
    !$acc data copy(u, &
#ifdef MOIST
    !$acc x)
#else
    !$acc w)
#endif
    !$acc end data
  end subroutine
end module

program preprocessed
  use dynamics
  real(8) :: u(4) = 0, w(4) = 0, x(4) = 0, q(2, 2, 2) = 0
  type(state) :: this
  allocate(this%rho(4), this%temp(4))
  call macros(u, w, q)
  call members(this)
  call two_beginnings(u, w, x)
  call two_endings(u, w, x)
end program
