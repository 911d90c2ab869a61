module field
  implicit none
contains
  subroutine relax(cells)
    real(8), intent(inout) :: cells(:)
    integer :: i
    !$omp parallel do
    do i = 1, size(cells)
      cells(i) = cells(i) * 0.5d0 + i
    end do
  end subroutine
end module
