! The allocatable components of a derived type are mapped each in its own direction, and the host's
! descriptors are still valid afterwards.
program components
  implicit none
  type :: field
    integer :: scale
    integer, allocatable :: input(:), output(:)
  end type
  type(field) :: f
  integer :: i

  allocate(f%input(3), f%output(3))
  f%scale = 10; f%input = [1, 2, 3]; f%output = 5
  !$omp target map(to: f%scale, f%input) map(tofrom: f%output)
  do i = 1, 3
    f%output(i) = f%output(i) + f%scale * f%input(i)
    f%input(i) = -1
  end do
  f%scale = -1
  !$omp end target
  if (any(f%output /= [15, 25, 35])) error stop 'wrong values'
  if (f%scale /= 10 .or. any(f%input /= [1, 2, 3])) error stop 'the kernel wrote to the host copy'
  deallocate(f%input, f%output)
  print '(a)', 'ok'
end program
