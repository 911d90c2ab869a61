! Each rank adds its number to a sum. It includes only Open MPI's handles, because the rest of a
! library's Fortran interface suits only the compiler that built it.
program ranks
  implicit none
  include 'mpif-handles.h'
  integer :: rank, total, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Reduce(rank + 1, total, 1, MPI_INTEGER, MPI_SUM, 0, MPI_COMM_WORLD, error)
  if (rank == 0) print '(i0)', total
  call MPI_Finalize(error)
end program
