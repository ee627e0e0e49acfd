! The character intrinsics, comparison and assignment give a kernel the host's results.
module formulas
  implicit none
contains
  subroutine evaluate(text, n, words, numbers)
    !$omp declare target
    character(*), intent(in) :: text
    integer, intent(in) :: n
    character(24), intent(out) :: words(14)
    integer, intent(out) :: numbers(22)
    character(5) :: parts(3)
    character(:), allocatable :: grown
    character(3), allocatable :: short(:)
    parts = [character(5) :: text(n:), text(n + 3:), 'pear']
    grown = trim(text(n:)) // '|'
    grown = grown(2:) // grown
    short = parts
    words(1:4) = [character(24) :: adjustl(text(n:)), adjustr(text(:n + 4)), repeat(text(3:4), n), grown]
    words(5:7) = adjustl(parts)
    words(8:10) = short
    words(11:14) = [character(24) :: max(parts(1), text), min(parts(2), 'b'), maxval(parts), minval(parts)]
    numbers(1:6) = [index(text, 'an'), index(text, 'an', .true.), index(text, ''), len_trim(text(:n)), len(grown), iachar(text(n:n))]
    numbers(7:10) = [scan(text, 'nb'), scan(text, 'nb', n > 2), verify(text, ' b'), verify(text, 'a ', .true.)]
    numbers(11:14) = merge(1, 0, [text(:n) == ' ', text(n:) < 'ban', lge(text(n:), parts(1)), any(parts > 'n')])
    numbers(15:19) = [index(parts, 'a'), maxloc(parts), findloc(parts, 'pear')]
    numbers(20:22) = len_trim(parts) + scan(parts, 'r') + verify(parts, 'pe')
    select case (text(n:n))
    case ('a':'m')
      numbers(1) = -numbers(1)
    end select
  end subroutine
end module

program character_intrinsics
  use formulas
  implicit none
  character(16) :: text
  character(24) :: words(14, 6), wanted_words(14)
  integer :: numbers(22, 6), wanted_numbers(22), n
  text = '  banana split'
  !$omp target teams distribute parallel do map(to: text) map(from: words, numbers)
  do n = 1, 6
    call evaluate(text, n, words(:, n), numbers(:, n))
  end do
  do n = 1, 6
    call evaluate(text, n, wanted_words, wanted_numbers)
    if (all(words(:, n) == wanted_words) .and. all(numbers(:, n) == wanted_numbers)) cycle
    print *, n, words(:, n), wanted_words, numbers(:, n), wanted_numbers
    error stop
  end do
  print '(a)', 'ok'
end program
