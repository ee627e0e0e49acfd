! A module's procedure and its allocatables, whose names the tools must show as they are written.
module solver
  implicit none
  type :: grid
    real(8), allocatable :: heat(:)
  end type
  real(8) :: weights(100) = 1
  !$omp declare target(weights)
contains
  subroutine advance(field, given, mesh)
    real(8), allocatable, intent(inout) :: field(:)
    real(8), intent(in) :: given(:)
    type(grid), intent(inout) :: mesh
    integer :: i
    !$omp target teams distribute parallel do map(tofrom: field) map(to: mesh%heat)
    do i = 1, size(field)
      field(i) = field(i) + given(i) + mesh%heat(i) + weights(1)
    end do
  end subroutine
end module

program heat
  use solver
  implicit none
  real(8), allocatable :: field(:), source(:)
  type(grid) :: mesh
  allocate(field(1000), source(1000), mesh%heat(1000), source=1d0)
  !$omp target update to(weights)
  !$omp target enter data map(to: source)
  call advance(field, source, mesh)
  !$omp target update from(source)
  !$omp target exit data map(delete: source)
  if (all(field == 4)) print *, 'ok'
end program
