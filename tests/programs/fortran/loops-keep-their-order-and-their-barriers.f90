! Ordered regions run in the order of their iterations, and a loop ends with a barrier, although flang
! asks the runtime for neither.
module loops
  use omp_lib
  implicit none
  integer, parameter :: n = 1000
contains
  ! Holds the first thread back, so that the others would overtake it.
  subroutine dawdle(i)
    !$omp declare target
    integer, value :: i
    real(8) :: start
    if (i /= 1) return
    start = omp_get_wtime()
    do while (omp_get_wtime() - start < 0.01d0)
    end do
  end subroutine

  subroutine in_order
    integer :: turn(n), threads(n), next, i
    next = 0
    !$omp target parallel num_threads(4) map(from: turn, threads) map(to: next)
    !$omp do ordered
    do i = 1, n
      call dawdle(i)
      threads(i) = omp_get_num_threads()
      !$omp ordered
      next = next + 1
      turn(i) = next
      !$omp end ordered
    end do
    ! Fewer iterations than threads, and not all have an ordered region.
    !$omp do ordered
    do i = 1, 3
      call dawdle(i)
      if (i /= 2) then
        !$omp ordered
        next = next + 1
        turn(i) = next
        !$omp end ordered
      end if
    end do
    !$omp end target parallel
    if (any(threads /= 4) .or. next /= 0) error stop 'the loop did not run on four device threads'
    if (any(turn /= [n + 1, 2, n + 2, (i, i = 4, n)])) error stop 'out of order'
  end subroutine

  subroutine in_order_in_each_team
    integer :: turn(n, 3), next, i, j
    !$omp target teams distribute num_teams(3) thread_limit(3) private(next) map(from: turn)
    do j = 1, 3
      next = 0
      !$omp parallel do ordered
      do i = 1, n
        call dawdle(i)
        !$omp ordered
        next = next + 1
        turn(i, j) = next
        !$omp end ordered
      end do
    end do
    if (any(turn /= spread([(i, i = 1, n)], 2, 3))) error stop 'out of order in a team'
  end subroutine

  subroutine one_after_another
    integer :: first(n), second(n), i
    first = 0
    !$omp target parallel num_threads(4) map(to: first) map(from: second)
    !$omp do
    do i = 1, n
      call dawdle(i)
      first(i) = i
    end do
    !$omp do
    do i = 1, n
      second(i) = first(n + 1 - i)
    end do
    !$omp end target parallel
    if (any(second /= [(i, i = n, 1, -1)])) error stop 'the second loop started early'
  end subroutine
end module

program order
  use loops
  call in_order
  call in_order_in_each_team
  call one_after_another
  print '(a)', 'ok'
end program
