! Loops whose counters do not fit in 32 bits run each iteration once, whether they have more
! iterations than threads, fewer, or none.
program wide_counters
  implicit none
  integer(8), parameter :: start = 2_8**40, step = 2_8**33, most = 1001

  call count_up_to(most)
  call count_up_to(3_8)
  call count_up_to(0_8)
  print '(a)', 'ok'
contains
  subroutine count_up_to(n)
    integer(8), value :: n
    integer(8) :: seen(most), scratch(most), total, i, k

    seen = 0; scratch = 0; total = 0
    !$omp target parallel do num_threads(33) map(tofrom: seen) map(to: scratch)
    do i = start + step, start + n * step, step
      seen((i - start) / step) = seen((i - start) / step) + i
      scratch((i - start) / step) = 1
    end do
    !$omp target teams distribute num_teams(7) map(tofrom: seen)
    do i = start + step, start + n * step, step
      seen((i - start) / step) = seen((i - start) / step) + 2 * i
    end do
    !$omp target teams distribute parallel do num_teams(3) thread_limit(70) map(tofrom: seen) &
    !$omp reduction(+: total)
    do i = start + n * step, start + step, -step
      seen((i - start) / step) = seen((i - start) / step) + 4 * i
      total = total + i
    end do
    if (any(seen(:n) /= [(7 * (start + k * step), k = 1, n)])) error stop 'wrong counter values'
    if (any(seen(n + 1:) /= 0)) error stop 'a loop ran past its end'
    if (total /= n * start + step * (n * (n + 1) / 2)) error stop 'wrong sum'
    if (any(scratch /= 0)) error stop 'the kernel wrote to the host copy'
  end subroutine
end program
