! A mapped pointer leads to the device copy of its current target, and stays associated on the host.
program pointers
  implicit none
  integer, target :: first(6), second(2)
  integer, pointer :: view(:)
  integer :: seen

  first = [1, 2, 3, 4, 5, 6]; second = [70, 80]; seen = 0
  view => first(3:5)
  !$omp target map(tofrom: view)
  view(1) = view(3) * size(view)
  !$omp end target
  if (any(first /= [1, 2, 15, 4, 5, 6])) error stop 'wrong values'
  if (.not. associated(view, first(3:5))) error stop 'the host pointer changed'

  view => second
  !$omp target map(to: view) map(from: seen)
  seen = view(2) + size(view)
  view(2) = -1
  !$omp end target
  if (seen /= 82) error stop 'the kernel saw the earlier target'
  if (second(2) /= 80) error stop 'the kernel wrote to the host copy'
  print '(a)', 'ok'
end program
