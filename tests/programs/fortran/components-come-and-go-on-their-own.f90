! An allocatable component may be on the device without its variable, or leave before it.
module fields
  implicit none
  type :: field
    integer :: tag
    integer, allocatable :: v(:)
  end type
  type :: mesh
    integer :: n
    type(field), allocatable :: fields(:)
  end type
contains
  subroutine only_components_are_mapped
    type(mesh) :: m
    integer :: seen
    allocate(m%fields(2))
    m%fields(2)%v = [1, 2]
    !$omp target enter data map(to: m%fields)
    !$omp target enter data map(to: m%fields(2)%v)
    m%fields(2)%v = 0
    !$omp target map(from: seen)
    seen = m%fields(2)%v(2)
    !$omp end target
    !$omp target exit data map(delete: m%fields(2)%v)
    !$omp target exit data map(delete: m%fields)
    if (seen /= 2) error stop 'the kernel did not use the mapped component'
  end subroutine

  subroutine component_is_replaced
    type(field) :: f
    integer :: seen
    f%tag = 100
    !$omp target enter data map(to: f)
    f%tag = 0
    f%v = [1, 2]
    !$omp target enter data map(to: f%v)
    !$omp target exit data map(delete: f%v)
    f%v = [3, 4, 5]
    !$omp target enter data map(to: f%v)
    !$omp target map(from: seen)
    seen = f%tag + 10 * size(f%v) + f%v(3)
    !$omp end target
    !$omp target exit data map(delete: f)
    if (seen /= 135) error stop 'the variable went with its component'
  end subroutine
end module

program components
  use fields
  call only_components_are_mapped
  call component_is_replaced
  print '(a)', 'ok'
end program
