program main
  use field
  implicit none
  interface
    integer function offset() bind(c)
    end function
  end interface
  real(8) :: cells(8) = 2
  call relax(cells)
  print '(I0)', nint(sum(cells)) + offset()
  if (command_argument_count() > 0) stop
end program
