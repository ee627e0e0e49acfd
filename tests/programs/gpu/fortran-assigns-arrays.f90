! Whole arrays and sections are assigned in a kernel.
program arrays
  implicit none
  integer, parameter :: n = 100
  integer :: source(n), copy(n), filled(n), table(4, n), i

  source = [(i, i = 1, n)]
  !$omp target map(to: source) map(from: copy, filled)
  copy = source
  filled = 7
  filled(2:n:2) = 2 * source(1:n / 2) + 1
  source = -1
  !$omp end target
  if (any(source < 0)) error stop 'the kernel wrote to the host copy'
  if (any(copy /= source)) error stop 'wrong copy'
  if (any(filled(1:n:2) /= 7) .or. any(filled(2:n:2) /= source(2:n:2) + 1)) error stop 'wrong fill'

  !$omp target teams distribute parallel do num_teams(2) map(to: source) map(from: table)
  do i = 1, n
    table(:, i) = source(1:4) * i
  end do
  if (any(table /= spread(source(1:4), 2, n) * spread(source, 1, 4))) error stop 'wrong columns'
  print '(a)', 'ok'
end program
