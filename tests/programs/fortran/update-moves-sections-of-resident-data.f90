! Within target data, and between enter and exit data, only update moves values, and only those of
! its section.
program updates
  implicit none
  integer :: fixed(4), i
  integer, allocatable :: grown(:)

  fixed = [1, 2, 3, 4]; grown = [10, 20, 30, 40]
  !$omp target enter data map(to: grown)
  !$omp target data map(tofrom: fixed)
  fixed = 0; grown = 500
  !$omp target update to(grown(2:3))
  !$omp target
  do i = 1, 4
    fixed(i) = fixed(i) + grown(i)
  end do
  !$omp end target
  !$omp target update from(fixed(3:4))
  if (any(fixed /= [0, 0, 503, 44])) error stop 'update moved the wrong elements'
  !$omp end target data
  !$omp target exit data map(from: grown)
  if (any(fixed /= [11, 502, 503, 44])) error stop 'wrong values after target data'
  if (any(grown /= [10, 500, 500, 40])) error stop 'wrong values after exit data'
  print '(a)', 'ok'
end program
