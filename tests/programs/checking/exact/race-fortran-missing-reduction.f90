! Every thread adds into one mapped scalar.
program kinetic
  implicit none
  integer, parameter :: n = 4096
  real(8) :: speed(n), energy
  integer :: i
  speed = 2
  energy = 0
#ifdef FIXED
  !$omp target teams distribute parallel do map(to: speed) map(tofrom: energy) reduction(+: energy)
#else
  !$omp target teams distribute parallel do map(to: speed) map(tofrom: energy)
#endif
  do i = 1, n
    energy = energy + speed(i)**2 / 2 ! @race energy
  end do
  if (energy /= 2 * n) error stop 'wrong'
  print '(a)', 'ok'
end program
