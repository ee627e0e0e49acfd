! Reduces across teams, runs regions inside a team, and assigns arrays. With an argument it stops.
program released
  implicit none
  integer, parameter :: rows = 5, columns = 70
  integer :: runs(columns, rows), row, column, i, total, code
  real(8) :: largest

  total = 5; largest = 0
  !$omp target teams distribute parallel do num_teams(5) thread_limit(64) &
  !$omp reduction(+: total) reduction(max: largest)
  do i = 1, 1000
    total = total + i
    largest = max(largest, i / 2d0)
  end do
  if (total /= 500505 .or. largest /= 500) error stop 'wrong reduction'

  runs = 0
  !$omp target teams distribute num_teams(2) thread_limit(64) map(tofrom: runs)
  do row = 1, rows
    !$omp parallel do
    do column = 1, columns
      runs(column, row) = runs(column, row) + row
    end do
  end do

  code = command_argument_count()
  !$omp target map(tofrom: runs)
  if (code > 0) stop 'as asked'
  runs(:, 2:rows) = runs(:, 1:rows - 1)
  !$omp end target
  if (any(runs /= spread([1, 1, 2, 3, 4], 1, columns))) error stop 'wrong array'
  print '(a)', 'ok'
end program
