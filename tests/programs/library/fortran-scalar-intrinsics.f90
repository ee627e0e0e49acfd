! The numeric and complex intrinsics give a kernel the host's values, in both precisions.
module formulas
  implicit none
contains
  subroutine of_reals(x, n, r)
    !$omp declare target
    real(8), intent(in) :: x
    integer, intent(in) :: n
    real(8), intent(out) :: r(48)
    real(4) :: y
    y = real(x, 4)
    r(1:8) = [modulo(x, 3d0), mod(x, -3d0), spacing(x), rrspacing(x), fraction(x), scale(x, n), set_exponent(x, n), nearest(x, x)]
    r(9:16) = [modulo(y, -3.), mod(y, 3.), spacing(y), rrspacing(y), fraction(y), scale(y, n), set_exponent(y, n), nearest(y, -y)]
    r(17:24) = [real(8) :: exponent(x), exponent(y), nint(x), nint(y, 8), floor(x), ceiling(y), aint(x), anint(y)]
    r(25:32) = [real(8) :: erfc_scaled(x * x), erfc_scaled(y), x**n, y**n, abs(x)**x, abs(y)**y, 3**n, modulo(-7, n + 9)]
    r(33:40) = [real(8) :: cosh(x), gamma(x), log_gamma(y), hypot(x, 2d0), asinh(y), erf(x), atan2(x, 2d0), bessel_j0(x)]
    r(41:48) = [real(8) :: mod(x * 1d15, 7d0), spacing(x * 0), fraction(x * 1d-310), dim(x, 1d0), sign(2., y), &
      selected_int_kind(n + 5), selected_real_kind(n + 8), erfc_scaled(abs(x) * 40)]
  end subroutine

  subroutine of_complexes(z, n, r)
    !$omp declare target
    complex(8), intent(in) :: z
    integer, intent(in) :: n
    complex(8), intent(out) :: r(40)
    complex(4) :: w
    w = cmplx(z, kind=4)
    r(1:10) = [complex(8) :: (z + 1) / z, z * z, abs(z), sqrt(z), exp(z), log(z), z**n, z**z, z**int(n, 8), 2 / z]
    r(11:20) = [sin(z), cos(z), tan(z), sinh(z), cosh(z), tanh(z), asin(z), acos(z), atan(z), asinh(z) + acosh(z) + atanh(z)]
    r(21:30) = [complex(4) :: (w + 1) / w, w * w, abs(w), sqrt(w), exp(w), log(w), w**n, w**w, w**int(n, 8), 2 / w]
    r(31:40) = [sin(w), cos(w), tan(w), sinh(w), cosh(w), tanh(w), asin(w), acos(w), atan(w), asinh(w) + acosh(w) + atanh(w)]
  end subroutine
end module

program scalar_intrinsics
  use formulas
  implicit none
  real(8) :: x(8), reals(48, 8), want(48)
  complex(8) :: z(8), complexes(40, 8), wanted(40)
  integer :: i, k
  x = [(1.3d0 * i - 5, i = 1, 8)]
  z = cmplx(x, x([3, 8, 5, 1, 7, 2, 6, 4]) / 2, 8)
  !$omp target teams distribute parallel do map(to: x, z) map(from: reals, complexes)
  do i = 1, 8
    call of_reals(x(i), i - 4, reals(:, i))
    call of_complexes(z(i), i - 4, complexes(:, i))
  end do
  do i = 1, 8
    call of_reals(x(i), i - 4, want)
    call of_complexes(z(i), i - 4, wanted)
    do k = 1, 48
      if (k <= 24) call compare(cmplx(reals(k, i), kind=8), cmplx(want(k), kind=8), 0d0)
      call compare(cmplx(reals(k, i), kind=8), cmplx(want(k), kind=8), merge(1d-6, 1d-13, any(k == [26, 28, 30, 35, 37])))
    end do
    do k = 1, 40
      call compare(complexes(k, i), wanted(k), merge(1d-13, 1d-5, k <= 20))
    end do
  end do
  print '(a)', 'ok'
contains
  subroutine compare(got, want, tolerance)
    complex(8), intent(in) :: got, want
    real(8), intent(in) :: tolerance
    if (abs(got - want) <= tolerance * abs(want)) return
    print *, i, k, got, want
    error stop
  end subroutine
end program
