! cheap_call.c's send, through the deepest of the Fortran bindings. It takes turns as turns.h does.
program cheap_call
  use iso_fortran_env, only: int64, output_unit
  use mpi_f08
  implicit none
  integer, parameter :: calls = 20000
  integer(int64) :: start, finish, rate
  integer :: word(1) = 0, turns, status, i
  character(4096) :: path
  character :: byte

  call MPI_Init()
  call get_environment_variable('TURNS', path)
  open(newunit=turns, file=path, access='stream', action='read')
  do
    read(turns, iostat=status) byte
    if (status /= 0) exit
    call system_clock(start, rate)
    do i = 1, calls
      call MPI_Send(word, 1, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD)
    end do
    call system_clock(finish)
    print '(a, f0.3)', 'turn ', 1d9 * (finish - start) / rate / calls
    flush(output_unit)
  end do
  call MPI_Finalize()
end program cheap_call
