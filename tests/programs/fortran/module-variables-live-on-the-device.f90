! A declare target module variable starts from its initialiser on the device, keeps its value
! between kernels and moves only by update.
module ledger
  implicit none
  integer :: balance = 10
  integer :: rates(2) = [2, 3]
  !$omp declare target(balance, rates)
contains
  subroutine grow(which)
    !$omp declare target
    integer, value :: which
    balance = balance * rates(which)
  end subroutine
end module

program module_variables
  use ledger
  implicit none

  balance = -1; rates = [0, 7]
  !$omp target
  call grow(1)
  !$omp end target
  !$omp target update to(rates)
  !$omp target
  call grow(2)
  !$omp end target
  if (balance /= -1) error stop 'the kernel wrote to the host copy'
  !$omp target update from(balance)
  if (balance /= 140) error stop 'wrong value'
  print '(a)', 'ok'
end program
