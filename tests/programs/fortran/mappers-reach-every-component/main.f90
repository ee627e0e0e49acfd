! Implicit and declared mappers move the components that they name, at any depth and in arrays.
module mapped_types
  implicit none
  type :: leaf
    integer :: tag
    integer, allocatable :: v(:)
  end type
  type :: tree
    integer :: n
    type(leaf) :: first
    type(leaf), allocatable :: rest(:)
  end type
  type :: pair
    integer, allocatable :: left(:), right(:)
  end type
  !$omp declare mapper(pair :: p) map(p%left)
  !$omp declare mapper(only_right : pair :: p) map(p%right)
contains
  subroutine nested
    type(tree) :: t
    integer :: seen
    allocate(t%first%v(2:4), source=1)
    allocate(t%rest(2))
    allocate(t%rest(2)%v(0:1), source=20)
    !$omp target map(tofrom: t) map(from: seen)
    seen = t%first%v(2) + t%rest(2)%v(0) + 100 * lbound(t%first%v, 1)
    if (allocated(t%rest(1)%v)) seen = -1
    t%rest(2)%v(1) = 9
    t%n = 5
    !$omp end target
    if (seen /= 221 .or. t%rest(2)%v(1) /= 9 .or. t%n /= 5) error stop 'nested types'
  end subroutine

  subroutine declared
    type(pair) :: one, other
    integer :: seen
    one = pair([1, 2], [3, 4]); other = pair([10, 20], [30, 40])
    !$omp target map(to: one) map(mapper(only_right), tofrom: other) map(from: seen)
    seen = one%left(2) + other%right(1)
    one%left(1) = 0
    other%right(2) = 0
    !$omp end target
    if (seen /= 32 .or. one%left(1) /= 1 .or. other%right(2) /= 0) error stop 'declared mappers'
  end subroutine

  subroutine bounds_under_from
    type(leaf) :: l
    integer :: i
    allocate(l%v(3:6), source=0)
    !$omp target map(from: l)
    do i = 3, 6
      l%v(i) = i * size(l%v)
    end do
    !$omp end target
    if (lbound(l%v, 1) /= 3 .or. any(l%v /= [12, 16, 20, 24])) error stop 'map(from)'
  end subroutine

  ! Its mapper takes more than the usual 8 MiB of stack.
  subroutine long_array
    type :: grid
      integer :: tag
      integer, allocatable :: v(:, :, :, :, :, :, :, :, :, :, :, :, :, :, :)
    end type
    type(grid), allocatable :: grids(:)
    integer :: seen
    allocate(grids(25000))
    grids(25000)%tag = 7
    !$omp target map(to: grids) map(from: seen)
    seen = grids(25000)%tag
    !$omp end target
    if (seen /= 7) error stop 'a long array'
  end subroutine
end module

program mappers
  use mapped_types
  call nested
  call declared
  call bounds_under_from
  call long_array
  print '(a)', 'ok'
end program
