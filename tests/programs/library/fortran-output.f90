! A kernel's print and write give the host's text, in order with the host's own, to any open unit.
module report
  implicit none
  type cell
    integer :: number
    real :: depths(2)
    character(3) :: name
  end type
contains
  subroutine describe(unit, n)
    !$omp declare target
    integer, intent(in) :: unit, n
    real(8) :: grid(3, 2)
    integer :: status
    grid = reshape([1, 2, 3, 4, 5, 6], [3, 2]) / 8d0 * n
    write(unit, *) 'cell', n, int(n, 1), int(n, 8), n * 0.25, grid(2, :), n > 2, cmplx(n, 1), cmplx(1, n, 8), ''
    write(unit, '(a, i4.3, es12.3, 2(/, 3f6.2))') 'x', n, 1d0 / n, grid
    write(unit, '(f5.1)', advance='no', decimal='comma', sign='plus', iostat=status) 1.5 * n
    write(unit, *) cell(n, [1., 2.], 'wet'), [.true., .false.], status
    flush(unit)
  end subroutine
end module

program output
  use iso_c_binding
  use report
  implicit none
  interface
    integer(c_int) function c_dup(descriptor) bind(c, name='dup')
      import; integer(c_int), value :: descriptor
    end function
    integer(c_int) function c_dup2(old, new) bind(c, name='dup2')
      import; integer(c_int), value :: old, new
    end function
    integer(c_int) function c_pipe(ends) bind(c, name='pipe')
      import; integer(c_int) :: ends(2)
    end function
    integer(c_long) function c_read(descriptor, text, size) bind(c, name='read')
      import; integer(c_int), value :: descriptor; character :: text(*); integer(c_long), value :: size
    end function
  end interface
  character(4000) :: got, wanted
  integer :: ends(2), saved, status, i, seen(40)

  status = c_pipe(ends); saved = c_dup(1); status = c_dup2(ends(2), 1)
  print *, 'before'
  !$omp target
  call describe(6, 3)
  !$omp end target
  print *, 'after'
  got = printed()
  print *, 'before'
  call describe(6, 3)
  print *, 'after'
  wanted = printed()
  status = c_dup2(saved, 1)
  if (got /= wanted) error stop trim(got) // ' is not ' // trim(wanted)

  ! Each thread's record stays whole.
  open(10, status='scratch')
  !$omp target teams distribute parallel do
  do i = 1, 40
    write(10, '(i3, i5)') i, i * i
  end do
  rewind(10)
  seen = 0
  do i = 1, 40
    read(10, *) status, seen(status)
  end do
  if (any(seen /= [(i * i, i = 1, 40)])) error stop 'a record is wrong'
  print '(a)', 'ok'
contains
  character(4000) function printed()
    flush(6)
    printed = ''
    if (c_read(ends(1), printed, 4000_c_long) <= 0) error stop 'nothing was printed'
  end function
end program
