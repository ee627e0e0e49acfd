! The input is given room on the device, and its values are never sent.
program masses
  implicit none
  integer, parameter :: n = 400
  real(8), allocatable :: density(:), mass(:)
  integer :: i
  allocate(density(n), mass(n))
  density = 3
#ifdef FIXED
  !$omp target enter data map(to: density)
#else
  !$omp target enter data map(alloc: density)
#endif
  !$omp target teams distribute parallel do map(from: mass)
  do i = 1, n
    mass(i) = 2 * density(i) ! @unfilled-read density
  end do
  !$omp target exit data map(delete: density)
  if (any(mass /= 6)) error stop 'wrong'
  deallocate(density, mass)
  print '(a)', 'ok'
end program
