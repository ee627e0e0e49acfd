! Module variables and common blocks under declare target stay on the device, and an allocatable one
! follows its reallocation.
module state
  implicit none
  integer, allocatable :: values(:)
  !$omp declare target(values)
contains
  integer function last()
    !$omp declare target
    last = values(ubound(values, 1))
  end function
end module

program declared
  use state
  implicit none
  integer :: count, table(3), seen, n
  common /totals/ count, table
  !$omp declare target(/totals/)

  count = 1; table = 2
  !$omp target update to(/totals/)
  table = 0
  do n = 3, 4
    allocate(values(-1:n), source=10 * n)
    !$omp target enter data map(to: values)
    values = 0
    !$omp target map(from: seen)
    seen = last() + table(3)
    table(3) = table(3) + 1
    !$omp end target
    if (seen /= 11 * n - 1) error stop 'wrong values on the device'
    !$omp target exit data map(delete: values)
    deallocate(values)
  end do
  !$omp target update from(table)
  if (any(table /= [2, 2, 4])) error stop 'wrong common block'
  print '(a)', 'ok'
end program
