"""A distributed Fourier transform and its inverse, which exchange subarrays."""

import numpy
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

world = MPI.COMM_WORLD
transform = PFFT(world, (16, 16, 16), planner_effort="FFTW_ESTIMATE")
field = newDistArray(transform, False)
field[:] = numpy.random.default_rng(world.rank).random(field.shape)
spectrum = transform.forward(field).copy()
assert numpy.allclose(transform.backward(spectrum), field)
power = world.reduce(float(abs(spectrum).sum()))
if world.rank == 0:
    print("right:", round(power, 9))
