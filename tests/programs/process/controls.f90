! Prints the league that each of two devices has.
program controls
  use omp_lib
  implicit none
  integer :: teams(5000), threads(5000), device, i
  do device = 0, 1
    !$omp target teams distribute parallel do device(device) map(from: teams, threads)
    do i = 1, 5000
      teams(i) = omp_get_num_teams()
      threads(i) = omp_get_num_threads()
    end do
    print '(i0, a, i0)', maxval(teams), ' x ', maxval(threads)
  end do
  print '(a)', 'ok'
end program
