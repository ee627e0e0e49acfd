! Combined loops, and parallel loops inside a distribute loop, run each iteration once and reduce
! across threads and teams.
program reductions
  use omp_lib
  implicit none
  integer, parameter :: rows = 23, columns = 131, n = rows * columns
  integer :: values(n), runs(columns, rows)
  integer :: i, row, column, total, largest, threads
  real(8) :: halves

  values = [(i, i = 1, n)]
  total = 5; largest = 0; halves = 0
  !$omp target teams distribute parallel do num_teams(5) thread_limit(64) map(to: values) &
  !$omp reduction(+: total, halves) reduction(max: largest)
  do i = 1, n
    total = total + values(i)
    halves = halves + values(i) / 2d0
    largest = max(largest, values(i))
    values(i) = -1
  end do
  if (total /= 5 + n * (n + 1) / 2 .or. halves /= n * (n + 1) / 4d0) error stop 'wrong sums'
  if (largest /= n) error stop 'wrong maximum'
  if (any(values < 0)) error stop 'the kernel wrote to the host copy'

  runs = 0; threads = 0
  !$omp target teams distribute num_teams(4) thread_limit(64) map(tofrom: runs, threads)
  do row = 1, rows
    !$omp parallel do num_threads(33)
    do column = 1, columns
      runs(column, row) = runs(column, row) + 1
      if (row == 1 .and. column == 1) threads = omp_get_num_threads()
    end do
  end do
  if (any(runs /= 1)) error stop 'the nested loops missed or repeated an iteration'
  if (threads < 2 .or. threads > 33) error stop 'wrong number of threads'

  !$omp target teams distribute parallel do collapse(2) num_teams(3) map(tofrom: runs)
  do row = 1, rows
    do column = 1, columns
      runs(column, row) = runs(column, row) + row
    end do
  end do
  if (any(runs /= spread([(row + 1, row = 1, rows)], 1, columns))) error stop 'wrong collapsed loop'
  print '(a)', 'ok'
end program
