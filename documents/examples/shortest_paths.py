"""All-pairs shortest paths by min-plus products, checked against SciPy.

python documents/examples/shortest_paths.py [auto|cuda|emulator|opencl]
"""

import sys

import numpy as np
from scipy.sparse.csgraph import shortest_path

import harness

NODES = 150
backend = sys.argv[1] if len(sys.argv) > 1 else "auto"

rng = np.random.default_rng(1)
lengths = np.where(rng.random((NODES, NODES)) < 0.02, rng.uniform(1, 10, (NODES, NODES)), np.inf)  # inf: no edge
np.fill_diagonal(lengths, 0)

# If `distances` holds the shortest paths of up to n edges, its min-plus square holds those of up to 2n.
distances, edges = lengths, 1
while edges < NODES - 1:
    distances, edges = harness.semiring_gemm(distances, distances, "min-plus", backend=backend), 2 * edges

np.testing.assert_allclose(distances, shortest_path(lengths), rtol=1e-12)
print(f"{np.isfinite(distances).sum():,} of {distances.size:,} pairs are joined, and SciPy agrees on every distance.")
