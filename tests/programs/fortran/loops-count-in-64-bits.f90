! Each kind of worksharing loop handles a 64-bit counter whose values do not fit in 32 bits.
program wide_counters
  implicit none
  integer(8), parameter :: start = 2_8**40, step = 2_8**33, n = 37
  integer(8) :: seen(n), scratch(n), i, k

  seen = 0; scratch = 0
  !$omp target parallel do map(tofrom: seen) map(to: scratch)
  do i = start + step, start + n * step, step
    seen((i - start) / step) = i
    scratch((i - start) / step) = 1
  end do
  !$omp target teams distribute map(tofrom: seen)
  do i = start + step, start + n * step, step
    seen((i - start) / step) = seen((i - start) / step) + i
  end do
  !$omp target teams distribute parallel do map(tofrom: seen)
  do i = start + n * step, start + step, -step
    seen((i - start) / step) = seen((i - start) / step) + i
  end do
  if (any(seen /= [(3 * (start + k * step), k = 1, n)])) error stop 'wrong counter values'
  if (any(scratch /= 0)) error stop 'the kernel wrote to the host copy'
  print '(a)', 'ok'
end program
