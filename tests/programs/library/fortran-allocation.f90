! A kernel allocates, reallocates on assignment, moves, points, copies in and out, and deep-copies, initialises
! and finalises derived types. It runs often enough to fill the heap if anything leaked.
module work
  implicit none
  type leaf
    integer :: tag = 7
    real, allocatable :: v(:)
    integer, pointer :: link => null()
  end type
  type, extends(leaf) :: branch
    type(leaf) :: twigs(2)
    type(leaf), allocatable :: more(:)
    character(:), allocatable :: name
  end type
  type counted
    integer, pointer :: count => null()
  contains
    final :: count_end
  end type
contains
  subroutine count_end(it)
    !$omp declare target
    type(counted), intent(inout) :: it
    if (associated(it%count)) it%count = it%count + 1
  end subroutine

  subroutine accumulate(v, n)
    !$omp declare target
    integer, intent(in) :: n
    integer, intent(inout) :: v(n)
    integer :: k
    do k = 2, n
      v(k) = v(k) + v(k - 1)
    end do
  end subroutine

  subroutine arrays(n, got)
    !$omp declare target
    integer, intent(in) :: n
    integer, intent(out) :: got(14)
    integer, allocatable :: first(:), second(:), table(:, :)
    integer, pointer :: line(:), square(:, :)
    integer :: k, status
    character(60) :: message
    allocate(first(0:n), stat=got(1))
    first = [(k, k = 0, n)]
    second = first
    got(2) = lbound(second, 1) + second(n)
    second = [second, second(n:0:-1)]
    got(3) = sum(second) + lbound(second, 1)
    message = ''
    allocate(first(3), stat=status, errmsg=message)
    got(4) = merge(1, 0, status > 0 .and. message /= '')
    call move_alloc(second, first)
    got(5) = size(first) + merge(100, 0, allocated(second))
    deallocate(second, stat=status)
    got(6) = merge(1, 0, status > 0)
    allocate(second, source=first(::2))
    allocate(table(3, n), source=2)
    call accumulate(table(2, :), n)
    got(7) = sum(table) + sum(second)
    allocate(line(4 * n))
    line = [(k, k = 1, 4 * n)]
    square(0:1, 1:2 * n) => line
    got(8:9) = [square(1, n), merge(1, 0, associated(line, square(:, 1)))]
    line(2:) = line(:4 * n - 1)
    got(10) = sum(line)
    deallocate(line)
    allocate(line, mold=second)
    got(11) = size(line)
    deallocate(line, stat=got(12))
    deallocate(first)
    allocate(first(2_8**50), stat=status)
    got(13:14) = merge(1, 0, [status > 0, allocated(first)])
  end subroutine

  subroutine trees(n, got)
    !$omp declare target
    integer, intent(in) :: n
    integer, intent(out) :: got(8)
    type(branch) :: one, other
    class(leaf), allocatable :: any_leaf
    integer, target :: count
    allocate(one%v(20000), one%more(2))
    one%v = n
    one%twigs(2)%v = [1., 2., real(n)]
    one%more(2) = one%twigs(2)
    one%name = repeat('ab', n)
    other = one
    one%more(2)%v = 0
    one%twigs(2)%v = 0
    got(1:4) = [int(sum(other%more(2)%v) + sum(other%twigs(2)%v)), other%more(1)%tag, len(other%name), int(other%v(9))]
    other%more = [other%more(2), other%twigs]
    got(5) = size(other%more) + int(other%more(3)%v(3)) + merge(100, 0, associated(other%more(2)%link))
    any_leaf = other
    select type (any_leaf)
    class is (branch)
      got(6) = size(any_leaf%more)
    class default
      got(6) = -1
    end select
    got(7) = merge(1, 0, same_type_as(any_leaf, one)) + merge(2, 0, extends_type_of(any_leaf, one%twigs(1)))
    count = 0
    call watch(count)
    got(8) = count
  end subroutine

  subroutine watch(count)
    !$omp declare target
    integer, target, intent(inout) :: count
    type(counted) :: local
    local%count => count
  end subroutine
end module

program allocation
  use work
  implicit none
  integer :: got(22, 8), want(22), n, round
  !$omp target teams distribute parallel do map(from: got)
  do n = 1, 8
    do round = 1, 120
      call arrays(n, got(:14, n))
      call trees(n, got(15:, n))
    end do
  end do
  do n = 1, 8
    call arrays(n, want(:14))
    call trees(n, want(15:))
    if (all(got(:, n) == want)) cycle
    print *, n, got(:, n), want
    error stop
  end do
  print '(a)', 'ok'
end program
