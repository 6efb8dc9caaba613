"""A Gaussian filter in many dimensions, in linear time: the permutohedral lattice (Adams, Baek and Davis, 2010).

In a skewed basis the lattice is the integer grid, and each cube of that is cut into simplices along its diagonal.
"""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

_STEPS = 2**24  # into which a cube's side is divided
_AXES = 8  # the most dimensions


class GaussianFilter:
    """Each point's sum of all values, weighted by exp(-distance² / 2) and normalised symmetrically.

    The points are `features`, float32 [dimensions, N].
    """

    def __init__(self, features: np.ndarray) -> None:
        dimensions, count = features.shape
        # A vertex is known by a hash that is linear in its place, so that a step is an addition. Its low bits are 0.
        low_bits = ((dimensions + 1) * count).bit_length()
        steps = np.random.default_rng(0).integers(2**63, size=dimensions) << low_bits
        vertices, self.splat = _splat(*_simplices(_skew(dimensions) @ features, steps), low_bits)
        self.slice = self.splat.T
        self.neighbours = [_neighbours(vertices, step) for step in (*steps, steps.sum())]
        self.scale = 1 / np.sqrt(self._sums(np.ones(count, np.float32)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.scale * self._sums(self.scale * values)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        at_vertices = self.splat @ values
        for behind, ahead in self.neighbours:
            halves = at_vertices / 2
            np.add.at(at_vertices, ahead, halves.take(behind))
            np.add.at(at_vertices, behind, halves.take(ahead))
        return self.slice @ at_vertices


def _skew(dimensions: int) -> np.ndarray:
    """From features to the grid, at the scale where splat, blur and slice together have a variance of 1."""
    rows, columns = np.ogrid[: dimensions + 1, 1 : dimensions + 1]
    plane = ((rows < columns) - columns * (rows == columns)) / np.sqrt(columns * (columns + 1))  # orthonormal
    return (np.sqrt(2 / 3) * (plane[:-1] - plane[-1])).astype(np.float32)


def _simplices(places: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of each point's simplex, and its barycentric weights: both [dimensions + 1, N].

    The corners are a walk across the point's cube, along the axes in the order of its largest offsets.
    """
    cube, axes = np.floor(places), np.arange(len(places), dtype=np.int32)
    offsets = ((places - cube) * _STEPS).astype(np.int32) * _AXES + axes[:, None]  # each carries its axis along
    for i, j in combinations(axes, 2):  # far quicker than np.sort on so short an axis
        offsets[i], offsets[j] = np.maximum(offsets[i], offsets[j]), np.minimum(offsets[i], offsets[j])
    corners = [np.einsum("i,ij", steps, cube.astype(np.int64))]
    for axis in offsets & (_AXES - 1):
        corners.append(corners[-1] + steps.take(axis))
    shares = (offsets // _AXES).astype(np.float32) / _STEPS
    return np.stack(corners), -np.diff(shares, axis=0, prepend=np.float32(1), append=np.float32(0))


def _splat(corners: np.ndarray, weights: np.ndarray, low_bits: int) -> tuple[np.ndarray, csr_array]:
    """The distinct corners in order, and the matrix from points to them."""
    count = corners.shape[1]
    numbered = np.sort(corners.ravel() + np.arange(corners.size))  # far quicker than argsort
    order = numbered & (2**low_bits - 1)
    hashes = numbered - order
    starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True])
    matrix = csr_array((weights.take(order), order - order // count * count, starts), (len(starts) - 1, count))
    return hashes.take(starts[:-1]), matrix


def _neighbours(vertices: np.ndarray, step: np.int64) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that have another one step ahead, and those others."""
    wanted = vertices + step
    ahead = np.searchsorted(vertices, wanted)
    behind = np.flatnonzero(vertices.take(ahead, mode="clip") == wanted)
    return behind, ahead.take(behind)
