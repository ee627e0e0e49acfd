! Whole arrays and sections are assigned in a kernel, and intrinsic math agrees with the host's.
program arrays_and_math
  implicit none
  integer, parameter :: n = 100
  integer :: source(n), copy(n), filled(n), table(4, n), i
  real(8) :: x(n), doubles(n), expected(n)
  real :: singles(n)

  source = [(i, i = 1, n)]
  !$omp target map(to: source) map(from: copy, filled)
  copy = source
  filled = 7
  filled(2:n:2) = 2 * source(1:n / 2) + 1
  source = -1
  !$omp end target
  if (any(source < 0)) error stop 'the kernel wrote to the host copy'
  if (any(copy /= source)) error stop 'wrong copy'
  if (any(filled(1:n:2) /= 7) .or. any(filled(2:n:2) /= source(2:n:2) + 1)) error stop 'wrong fill'

  !$omp target teams distribute parallel do num_teams(2) map(to: source) map(from: table)
  do i = 1, n
    table(:, i) = source(1:4) * i
  end do
  if (any(table /= spread(source(1:4), 2, n) * spread(source, 1, 4))) error stop 'wrong columns'

  x = source / 32d0
  !$omp target teams distribute parallel do num_teams(2) map(to: x) map(from: doubles, singles)
  do i = 1, n
    doubles(i) = sin(x(i)) + 2 * cos(x(i)) + exp(x(i)) + log(x(i) + 1) + sqrt(x(i)) + x(i)**x(i) &
                 + abs(1 - x(i)) + floor(x(i)) + max(x(i), 1.5d0)
    singles(i) = sin(real(x(i))) + exp(real(x(i))) + sqrt(real(x(i)))
  end do
  expected = sin(x) + 2 * cos(x) + exp(x) + log(x + 1) + sqrt(x) + x**x &
             + abs(1 - x) + floor(x) + max(x, 1.5d0)
  if (.not. all(abs(doubles - expected) <= 1d-13 * expected)) error stop 'wrong double results'
  expected = sin(x) + exp(x) + sqrt(x)
  if (.not. all(abs(singles - expected) <= 1d-5 * expected)) error stop 'wrong single results'
  print '(a)', 'ok'
end program
