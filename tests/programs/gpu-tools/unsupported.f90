! A kernel that uses three things that no GPU has.
program unsupported
  implicit none
  character(8) :: text
  integer :: n
  n = 1
  !$omp target map(n, text)
  open(10, file='data')
  write(text, '(i8)') n
  n = command_argument_count()
  !$omp end target
end program
