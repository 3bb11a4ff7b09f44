# A reduction and a message between two ranks of Rmpi.
library(Rmpi)
rank <- mpi.comm.rank(0)
total <- mpi.allreduce(rank + 1L, type = 1, op = "sum", comm = 0)
if (rank == 1) {
    invisible(mpi.send.Robj(1:100, dest = 0, tag = 7, comm = 0))
} else {
    cat(sprintf("right: %d %d\n", total, sum(mpi.recv.Robj(source = 1, tag = 7, comm = 0))))
}
mpi.quit()
