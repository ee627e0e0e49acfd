! teams distribute parallel do runs each iteration once, although the count divides evenly among
! neither teams nor threads, and its reductions include the starting values.
program teams_reduction
  implicit none
  integer, parameter :: n = 1009
  integer :: values(n), visits(n), total, largest, i

  values = [(i, i = 1, n)]; visits = 0; total = 5; largest = 0
  !$omp target teams distribute parallel do num_teams(4) thread_limit(3) &
  !$omp& map(to: values) map(tofrom: visits) reduction(+: total) reduction(max: largest)
  do i = 1, n
    total = total + values(i)
    largest = max(largest, values(i))
    visits(i) = visits(i) + 1
    values(i) = -1
  end do
  if (any(visits /= 1)) error stop 'an iteration was skipped or repeated'
  if (total /= 5 + n * (n + 1) / 2 .or. largest /= n) error stop 'wrong reduction'
  if (any(values < 0)) error stop 'the kernel wrote to the host copy'
  print '(a)', 'ok'
end program
