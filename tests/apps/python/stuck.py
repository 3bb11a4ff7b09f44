"""Rank 1 waits for a batch that its loader never delivers, and rank 0 waits for rank 1."""

import multiprocessing
import os
import threading

from mpi4py import MPI

world = MPI.COMM_WORLD


def read_shard():
    os.write(1, b"reading\n") and os.read(os.pipe()[0], 1)


class Trainer:
    def next_batch(self):
        loader = multiprocessing.get_context("fork").Process(target=read_shard, daemon=True)
        loader.start()
        loader.join()

    def step(self, number):
        if number == 3 and world.rank == 1:
            self.next_batch()
        world.Allreduce(MPI.IN_PLACE, [bytearray(4), MPI.INT])


def greet():
    world.sendrecv(None, 1 - world.rank)


world.bcast(1)
helper = threading.Thread(target=greet)
helper.start()
helper.join()
for number in range(4):
    Trainer().step(number)
