program sum_on_device
  use omp_lib
  implicit none
  integer :: i, total
  logical :: on_host
  total = 0
  !$omp target teams distribute parallel do reduction(+:total)
  do i = 1, 100
    total = total + i
  end do
  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp end target
  if (total /= 5050 .or. on_host) stop 1
  print *, 'ok'
end program
