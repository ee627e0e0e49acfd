! A parallel do with num_threads(2) shares its iterations between two threads of the device.
program two_threads
  use omp_lib
  implicit none
  integer, parameter :: n = 100
  integer :: owner(n), team_size(n), scratch(n), i

  owner = -1; team_size = 0; scratch = 0
  !$omp target map(tofrom: owner, team_size) map(to: scratch)
  !$omp parallel do num_threads(2)
  do i = 1, n
    owner(i) = omp_get_thread_num()
    team_size(i) = omp_get_num_threads()
    scratch(i) = 1
  end do
  !$omp end target
  if (any(team_size /= 2)) error stop 'the loop did not get two threads'
  if (count(owner == 0) /= n / 2 .or. count(owner == 1) /= n / 2) error stop 'uneven shares'
  if (any(scratch /= 0)) error stop 'the kernel wrote to the host copy'
  print '(a)', 'ok'
end program
