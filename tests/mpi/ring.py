"""An mpi4py program: Python objects round a ring, then a sum of arrays."""

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
previous = (world.rank - 1) % world.size
for length in (0, 100, 1_000_000):
    got = world.sendrecv({"from": world.rank, "text": "x" * length}, dest=(world.rank + 1) % world.size)
    assert got == {"from": previous, "text": "x" * length}

values = numpy.full(1 << 20, world.rank + 1.0)
world.Allreduce(MPI.IN_PLACE, values)
if world.rank == 0:
    print("sum", values.sum())
