module state
  real(8), allocatable :: field(:)
  !$acc declare create(field)
end module

program assertion
  use state
  allocate(field(4))
  !$acc enter data create(field)
end program
