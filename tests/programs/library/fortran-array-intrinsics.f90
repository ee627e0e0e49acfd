! The reductions and transformations of arrays give a kernel the host's values, for sections too.
module formulas
  implicit none
  integer, parameter :: room = 900
  type pair
    integer :: key
    real :: weight
  end type
contains
  subroutine keep(got, used, values)
    !$omp declare target
    real(8), intent(inout) :: got(room)
    integer, intent(inout) :: used
    real(8), intent(in) :: values(:)
    got(used + 1:used + size(values)) = values
    used = used + size(values)
  end subroutine

  subroutine reduce(a, k, z, axis, got, used)
    !$omp declare target
    real(8), intent(in) :: a(:, :)
    integer, intent(in) :: k(:, :), axis
    complex(4), intent(in) :: z(:)
    real(8), intent(inout) :: got(room)
    integer, intent(inout) :: used
    call keep(got, used, [real(8) :: sum(a), product(a(1, :)), maxval(a), minval(a, a > 0), norm2(a)])
    call keep(got, used, [real(8) :: sum(real(a, 4)), sum(k, k > 2), product(int(k(:, 1), 8)), maxval(int(k, 1))])
    call keep(got, used, [real(8) :: minval(int(k, 2)), maxval(k, k > 99), iall(k), iany(k), iparity(k)])
    call keep(got, used, [real(8) :: real(sum(z)), aimag(product(z)), aimag(dot_product(z, z * z))])
    call keep(got, used, [real(8) :: dot_product(a(:, 1), k(:, 2)), dot_product(k(1, :), k(2, :)), count(a > 0)])
    call keep(got, used, merge(1d0, 0d0, [all(a > -9), any(a > 9), parity(k > 2), dot_product(k(:, 1) > 1, a(:, 1) > 0)]))
    call keep(got, used, [sum(a, axis), product(a, axis, k > 1), maxval(a, axis), minval(a, axis), norm2(a, axis)])
    call keep(got, used, [real(8) :: sum(k, axis), count(k > 2, axis), iany(k, axis), iall(k, axis), iparity(k, axis)])
    call keep(got, used, merge(1d0, 0d0, [all(k > 0, axis), any(k > 5, axis), parity(k > 2, axis)]))
    call keep(got, used, [real(8) :: maxloc(a), minloc(a, k > 1), maxloc(k, back=.true.), minloc(k, kind=8)])
    call keep(got, used, [real(8) :: maxloc(k, axis), minloc(a, axis, a > 0), maxloc(a(:, 2), 1), maxloc(k, k > 99)])
    call keep(got, used, [real(8) :: findloc(k, 3), findloc(k, 3, axis, back=.true.), findloc(a, 77), findloc(k > 2, .true.)])
  end subroutine

  subroutine transform(a, k, z, axis, got, used)
    !$omp declare target
    real(8), intent(in) :: a(:, :)
    integer, intent(in) :: k(:, :), axis
    complex(4), intent(in) :: z(:)
    real(8), intent(inout) :: got(room)
    integer, intent(inout) :: used
    type(pair) :: pairs(3)
    integer :: i
    call keep(got, used, [matmul(a, transpose(a)), matmul(a(:, 1), a), matmul(a, k(1, :)), matmul(transpose(a), a)])
    call keep(got, used, [real(8) :: matmul(k, k(1, :)), aimag(matmul(z, real(a, 4)))])
    call keep(got, used, merge(1d0, 0d0, matmul(k > 2, k(1, :) > 1)))
    call keep(got, used, [cshift(a, -5, axis), cshift(a(:, 1), axis), cshift(a, k(1, :), 1)])
    call keep(got, used, [eoshift(a, 1, dim=axis), eoshift(a(1, :), -2, 7d0), eoshift(a, k(:, 1) - 2, a(:, 2), 2)])
    call keep(got, used, [pack(a, k > 2), pack(a(:, 1), a(:, 1) > 0, a(1, :)), unpack([a], k > 2, -a), unpack([a], k > 3, 0d0)])
    call keep(got, used, [spread(a(:, 1), axis, 2), spread(a(1, 1), 1, axis), pack(a(:, 1), axis > 1)])
    call keep(got, used, [reshape(a, [2, 3 + axis * 2], a(:, 1), [2, 1]), reshape(a, [axis, 2])])
    call keep(got, used, [real(8) :: transfer(k(:, 1), 0_2, 3), transfer(transfer(a(:, 1), [0]), a), shape(a), ubound(k)])
    call keep(got, used, [real(8) :: size(a, axis), lbound(a, axis), ubound(a, axis), merge(1, 0, is_contiguous(a))])
    call keep(got, used, [(a(i, :i), i = 1, axis + 1)])
    pairs = [(pair(i, i / 2.0), i = 1, 3)]
    pairs = cshift(pairs, axis)
    call keep(got, used, [real(8) :: pairs%key, sum(pairs%weight)])
  end subroutine

  subroutine evaluate(seed, got)
    !$omp declare target
    integer, intent(in) :: seed
    real(8), intent(out) :: got(room)
    real(8) :: a(6, 4)
    integer :: k(3, 4), i, j, used
    complex(4) :: z(3)
    do j = 1, 4
      do i = 1, 6
        a(i, j) = mod(i * 7 + j * seed, 11) - 4.5d0
        k((i + 1) / 2, j) = mod(i * j + seed, 7)
        z((i + 1) / 2) = cmplx(i, seed - j)
      end do
    end do
    got = 0
    used = 0
    call reduce(a(6:1:-2, :), k, z, 1 + mod(seed, 2), got, used)
    call transform(a(6:1:-2, :), k, z, 1 + mod(seed, 2), got, used)
    forall (i = 1:3) k(i, :i) = k(4 - i, :i)
    where (k(:, 1) > 2) k(k(:, 1) / 3 + 1, 2) = k(:, 3)
    call keep(got, used, [real(8) :: k(:, 1), k(:, 3)])
  end subroutine
end module

program array_intrinsics
  use formulas
  implicit none
  real(8) :: got(room, 6), want(room)
  integer :: seed, i
  !$omp target teams distribute parallel do map(from: got)
  do seed = 1, 6
    call evaluate(seed, got(:, seed))
  end do
  do seed = 1, 6
    call evaluate(seed, want)
    do i = 1, room
      if (abs(got(i, seed) - want(i)) <= 1d-13 * abs(want(i))) cycle
      print *, seed, i, got(i, seed), want(i)
      error stop
    end do
  end do
  print '(a)', 'ok'
end program
