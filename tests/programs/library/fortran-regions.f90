! flang's regions that need more than it asks the runtime for: critical among the lanes of a warp, a team's
! variable that its threads reduce into, serial code around a region, and a complex sum.
program regions
  implicit none
  integer :: i, k, count, part, parts(5), visits
  complex(8) :: total

  count = 0
  !$omp target parallel num_threads(24) map(count)
  !$omp critical
  count = count + 1
  if (count > 99) then
    !$omp critical (inner)
    count = 0
    !$omp end critical (inner)
  end if
  !$omp end critical
  !$omp end target parallel
  if (count /= 24) error stop 'critical'

  visits = 0
  !$omp target teams distribute private(part) map(parts, visits)
  do i = 1, 5
    part = i
    !$omp parallel do reduction(+: part)
    do k = 1, 100
      part = part + k
    end do
    parts(i) = part
    !$omp atomic
    visits = visits + 1
  end do
  if (any(parts /= 5050 + [1, 2, 3, 4, 5]) .or. visits /= 5) error stop 'a team''s variable'

  !$omp target map(parts, count)
  if (count < 0) print *, 'a call like this keeps the kernel generic'
  !$omp parallel do
  do i = 1, 5
    parts(i) = -i
  end do
  !$omp end target
  if (any(parts /= -[1, 2, 3, 4, 5])) error stop 'a region after serial code'

  !$omp target map(visits)
  part = 7
  !$omp parallel do reduction(+: part)
  do k = 1, 100
    part = part + k
  end do
  visits = visits + part
  !$omp end target
  if (visits /= 5 + 7 + 5050) error stop 'statements around a loop'

  total = 0
  !$omp target teams num_teams(1) reduction(+: total) map(total)
  !$omp parallel do reduction(+: total)
  do i = 1, 100
    total = total + cmplx(1, i, 8)
  end do
  !$omp end target teams
  if (total /= (100d0, 5050d0)) error stop 'a complex sum'

  count = 0
  !$omp target teams distribute thread_limit(24) map(count)
  do i = 1, 3
    !$omp parallel do
    do k = 1, 10
      !$omp atomic
      count = count + 1
    end do
    !$omp atomic
    count = count + 100
  end do
  !$omp target teams distribute reduction(+: count) map(count)
  do i = 1, 2
    !$omp parallel do
    do k = 1, 10
      !$omp atomic
      count = count + 1000
    end do
  end do
  if (count /= 20330) error stop 'two kernels whose teams start regions'
  print '(a)', 'ok'
end program
