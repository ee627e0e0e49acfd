! `enter data` copies nothing to a variable that is on the device already.
module settings
  integer :: order(2) = 0
  !$omp declare target(order)
end module

program advice
  use settings
  implicit none
  integer :: seen
  order = 5
  !$omp target enter data map(to: order)
  !$omp target map(from: seen)
  seen = order(1)
  !$omp end target
end program
