! On two ranks. Rank 0 sends from an error handler (tag 1) and from an attribute's callback (tag 2).
subroutine tell(tag)
  use mpi
  integer :: tag, me, error
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  if (me == 0) call MPI_Send(tag, 1, MPI_INTEGER, 1, tag, MPI_COMM_WORLD, error)
end subroutine

subroutine on_error(comm, code)
  integer :: comm, code
  call tell(1)
end subroutine

subroutine on_delete(comm, key, value, state, error)
  use mpi
  integer :: comm, key, error
  integer(kind=MPI_ADDRESS_KIND) :: value, state
  call tell(2)
  error = MPI_SUCCESS
end subroutine

program callbacks
  use mpi
  external on_error, on_delete
  integer :: me, handler, key, copy, word, tag, error
  integer(kind=MPI_ADDRESS_KIND) :: nothing = 0

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, error)
  call MPI_Comm_create_errhandler(on_error, handler, error)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, error)
  call MPI_Send(me, 1, MPI_INTEGER, 2, 0, MPI_COMM_WORLD, error)

  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, key, nothing, error)
  call MPI_Comm_set_attr(copy, key, nothing, error)
  call MPI_Comm_free(copy, error)

  do tag = 1, 2 * me
    call MPI_Recv(word, 1, MPI_INTEGER, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end do
  call MPI_Finalize(error)
end program
