"""Solves Poisson's equation on a line with PETSc's conjugate gradients."""

from petsc4py import PETSc

POINTS = 200

matrix = PETSc.Mat().createAIJ(POINTS, nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, POINTS)):
        matrix[row, column] = 2 if row == column else -1
matrix.assemble()
solution, load = matrix.createVecs()
load.set(1)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("jacobi")
solver.solve(load, solution)
peak = solution.max()[1]
assert abs(peak - 100 * 101 / 2) < 1e-3
PETSc.Sys.Print("right:", solver.getIterationNumber(), peak.hex())
