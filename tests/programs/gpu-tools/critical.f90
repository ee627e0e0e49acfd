program critical
  implicit none
  integer :: count, i
  count = 0
  !$omp target parallel do map(count)
  do i = 1, 1000
    !$omp critical
    count = count + i
    !$omp end critical
  end do
  print *, count
end program
