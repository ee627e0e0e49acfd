! Intrinsic math in a kernel agrees with the host's.
program math
  implicit none
  integer, parameter :: n = 100
  integer :: i
  real(8) :: x(n), doubles(n), expected(n)
  real :: singles(n)

  x = [(i / 32d0, i = 1, n)]
  !$omp target teams distribute parallel do num_teams(2) map(to: x) map(from: doubles, singles)
  do i = 1, n
    doubles(i) = sin(x(i)) + 2 * cos(x(i)) + exp(x(i)) + log(x(i) + 1) + sqrt(x(i)) + x(i)**x(i) &
                 + abs(1 - x(i)) + floor(x(i)) + max(x(i), 1.5d0)
    singles(i) = sin(real(x(i))) + exp(real(x(i))) + sqrt(real(x(i)))
    x(i) = -1
  end do
  if (any(x < 0)) error stop 'the kernel wrote to the host copy'
  expected = sin(x) + 2 * cos(x) + exp(x) + log(x + 1) + sqrt(x) + x**x &
             + abs(1 - x) + floor(x) + max(x, 1.5d0)
  if (.not. all(abs(doubles - expected) <= 1d-13 * expected)) error stop 'wrong double results'
  expected = sin(x) + exp(x) + sqrt(x)
  if (.not. all(abs(singles - expected) <= 1d-5 * expected)) error stop 'wrong single results'
  print '(a)', 'ok'
end program
