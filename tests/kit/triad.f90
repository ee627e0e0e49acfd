! Times a Fortran loop over allocatables, and prints a line as timings.c does. The argument is the same too.
program triad
  implicit none
  real(8), allocatable :: a(:), b(:), c(:)
  integer(8) :: start, finish, rate
  integer :: i, n, round, repeats
  character(16) :: word

  call get_command_argument(1, word)
  read (word, *) repeats
  n = merge(4096, 262144, repeats == 1)
  allocate (a(n), b(n), c(n))
  a = 0; b = 1; c = 2

  !$omp target enter data map(to: a, b, c)
  do round = 0, repeats
    !$omp target teams distribute parallel do
    do i = 1, n
      a(i) = b(i) + 3 * c(i)
    end do
    if (round == 0) call system_clock(start, rate)
  end do
  call system_clock(finish)
  if (a(n) /= 0) error stop 'no device did the work'
  !$omp target exit data map(from: a)
  if (any(a /= 7)) error stop 'wrong result'

  print '(2a,f0.2,2a)', 'medium loop in Fortran', achar(9), (finish - start) * 1d6 / rate / repeats, achar(9), '-'
end program
