! The update of `field` is forgotten, so the kernel sees the old value.
program stale
  implicit none
  integer, allocatable :: field(:)
  integer :: total
  allocate(field(100))
  field = 1
  !$omp target enter data map(to: field)
  field = 2
  !$omp target map(from: total)
  total = field(50)
  !$omp end target
  !$omp target exit data map(delete: field)
  if (total == 1) print *, "ok"
end program
