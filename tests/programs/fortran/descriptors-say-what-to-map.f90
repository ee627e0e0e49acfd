! Strided arrays, strings, absent arguments and link variables are mapped as what they are, which is
! not what flang's items say.
module described
  implicit none
  integer, allocatable :: linked(:)
  !$omp declare target link(linked)
contains
  subroutine number(a)
    integer :: a(:, :), i, j
    !$omp target map(from: a)
    do j = 1, size(a, 2)
      do i = 1, size(a, 1)
        a(i, j) = 10 * i + j
      end do
    end do
    !$omp end target
  end subroutine

  subroutine strided
    integer :: a(4, 5), expected(4, 5)
    a = -1; expected = -1
    expected(4:1:-2, 1:5:2) = reshape([11, 21, 12, 22, 13, 23], [2, 3])
    call number(a(4:1:-2, 1:5:2))
    if (any(a /= expected)) error stop 'a strided argument'
  end subroutine

  subroutine strings(words)
    character(*) :: words(:)
    character(:), allocatable :: name
    name = 'abc'
    !$omp target map(tofrom: words, name)
    words(2)(2:2) = name(3:3)
    name(2:2) = words(2)(3:3)
    !$omp end target
    if (name /= 'azc' .or. words(2) /= 'xcz') error stop 'strings'
  end subroutine

  integer function total(vector, scalar)
    integer, optional :: vector(3), scalar
    integer :: seen
    !$omp target map(to: vector, scalar) map(from: seen)
    seen = 0
    if (present(vector)) seen = seen + vector(3)
    if (present(scalar)) seen = seen + scalar
    !$omp end target
    total = seen
  end function

  subroutine link_variable
    linked = [1, 2, 3]
    !$omp target map(tofrom: linked)
    linked(1) = linked(3) + size(linked)
    !$omp end target
    if (any(linked /= [6, 2, 3])) error stop 'a link variable'
  end subroutine

  subroutine moved_pointer
    integer, target :: whole(8)
    integer, pointer :: p(:)
    whole = 1; p => whole
    !$omp target data map(to: p)
    whole = 0; p => whole(3:4)
    !$omp target update from(p)
    !$omp end target data
    if (size(p) /= 2 .or. sum(whole) /= 2) error stop 'a pointer took its old bounds'
  end subroutine
end module

program descriptors
  use described
  character(3) :: words(2) = ['uvw', 'xyz']
  call strided
  call strings(words)
  if (total([1, 2, 3], 10) /= 13 .or. total(scalar=10) /= 10 .or. total() /= 0) error stop 'optional'
  call link_variable
  call moved_pointer
  print '(a)', 'ok'
end program
