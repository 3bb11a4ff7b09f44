"""Each rank writes a row of one HDF5 file, collectively, and all read the whole back."""

import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
table = numpy.arange(world.size * 1000).reshape(world.size, -1)
with h5py.File("rows.h5", "w", driver="mpio", comm=world) as file:
    rows = file.create_dataset("rows", table.shape, table.dtype)
    with rows.collective:
        rows[world.rank] = table[world.rank]
with h5py.File("rows.h5", "r", driver="mpio", comm=world) as file:
    assert (file["rows"][:] == table).all()
if world.rank == 0:
    print("right:", table.sum())
