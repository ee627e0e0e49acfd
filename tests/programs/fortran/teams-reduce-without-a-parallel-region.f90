! A reduction of teams distribute ends although each team's other threads never start, with one
! team or many. A barrier inside a parallel region still waits.
program teams_alone
  use omp_lib
  implicit none
  integer, parameter :: n = 1009
  integer :: total, teams, i, marks(0:1), seen(0:1)

  call omp_set_num_threads(2)
  do teams = 1, 9, 4
    total = 5
    !$omp target teams distribute num_teams(teams) thread_limit(2) map(tofrom: total) &
    !$omp& reduction(+: total)
    do i = 1, n
      total = total + i
    end do
    if (total /= 5 + n * (n + 1) / 2) error stop 'wrong reduction'
  end do

  marks = 0; seen = 0
  !$omp target map(tofrom: marks, seen)
  !$omp parallel num_threads(2)
  marks(omp_get_thread_num()) = 1
  !$omp barrier
  seen(omp_get_thread_num()) = marks(0) + marks(1)
  !$omp end parallel
  !$omp end target
  if (any(seen /= 2)) error stop 'a thread passed the barrier alone'
  print '(a)', 'ok'
end program
