! The host tests for convergence on its own copy, which never changes.
program converge
  implicit none
  integer, parameter :: n = 200
  real(8) :: residual(n)
  integer :: i, sweep
  residual = 1
  !$omp target data map(tofrom: residual)
  do sweep = 1, 20
    !$omp target teams distribute parallel do
    do i = 1, n
      residual(i) = residual(i) / 2
    end do
#ifdef FIXED
    !$omp target update from(residual)
#endif
    if (maxval(residual) < 0.1d0) exit ! @stale-host-read residual
  end do
  !$omp end target data
  if (sweep /= 4) error stop 'wrong'
  print '(a)', 'ok'
end program
