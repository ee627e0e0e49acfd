! A CPU kernel's Fortran output goes to the descriptor, and not through C's streams.
program prints
  use omp_lib
  implicit none
  integer :: values(4) = [1, 2, 3, 4]
  !$omp target map(tofrom: values)
  values = 2*values
  print '(a, i0, l2)', 'kernel ', sum(values), omp_is_initial_device()
  !$omp end target
  if (sum(values) /= 20) error stop
end program
