! A variable that flang maps through a mapper is one kernel argument, however many parts it has.
program arguments
  implicit none
  type :: point
    real(8) :: x, y
  end type
  type :: series
    integer :: n
    integer, allocatable :: v(:)
  end type
  type(point), allocatable :: points(:)
  type(series) :: single, several(3)
  integer :: before(4), between(4), after(4), i

  allocate(points(4), single%v(4))
  points = point(1, 2); single%n = 10; single%v = [1, 2, 3, 4]
  do i = 1, 3
    several(i)%n = i
    allocate(several(i)%v(i), source=100 * i)
  end do
  before = 0; between = 0; after = 0

  !$omp target map(tofrom: before, points, between) map(to: single, several) map(tofrom: after)
  do i = 1, 4
    before(i) = i
    points(i)%x = points(i)%y * i
    between(i) = single%n + single%v(i)
    after(i) = several(min(i, 3))%v(min(i, 3))
    single%v(i) = -1
  end do
  !$omp end target

  if (any(before /= [1, 2, 3, 4]) .or. any(points%x /= [2, 4, 6, 8])) error stop 'wrong points'
  if (any(between /= [11, 12, 13, 14])) error stop 'wrong values from one variable'
  if (any(after /= [100, 200, 300, 300])) error stop 'wrong values from an array'
  if (any(single%v /= [1, 2, 3, 4])) error stop 'the kernel wrote to the host copy'
  print '(a)', 'ok'
end program
