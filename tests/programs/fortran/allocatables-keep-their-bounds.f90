! An allocatable array reaches the device with its bounds and shape, also after reallocation.
program allocatables
  implicit none
  integer, allocatable :: grid(:, :), input(:)
  integer :: round, low, columns

  do round = 1, 2
    allocate(grid(-round:1, 3 * round), input(4))
    grid = 1; input = [10, 20, 30, 40]; low = 0; columns = 0
    !$omp target map(tofrom: grid) map(to: input) map(from: low, columns)
    low = lbound(grid, 1)
    columns = size(grid, 2)
    grid(low, columns) = grid(1, 1) + input(3)
    input(3) = -1
    !$omp end target
    if (low /= -round .or. columns /= 3 * round) error stop 'wrong bounds'
    if (grid(low, columns) /= 31 .or. sum(grid) /= size(grid) + 30) error stop 'wrong values'
    if (input(3) /= 30) error stop 'the kernel wrote to the host copy'
    deallocate(grid, input)
  end do
  print '(a)', 'ok'
end program
