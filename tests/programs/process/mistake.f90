! Maps an array with the present modifier, although it is not mapped.
program mistake
  implicit none
  real :: pressure(8) ! declared

  pressure = 1
  !$omp target map(present, tofrom: pressure)
  pressure(1) = 2
  !$omp end target
end program
