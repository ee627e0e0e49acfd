! With flang's promises of oversubscription, each thread of this loop runs one iteration at most.
program no_loop
  implicit none
  integer :: i, marks(1000000)
  !$omp target teams distribute parallel do map(from: marks)
  do i = 1, 1000000
    marks(i) = i
  end do
end program
