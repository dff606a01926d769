"""The block whose mean is kriged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksoil._core.geometry import LocalFrame

_GAUSS_ORDER = 4


def _as_gstat(weights: np.ndarray) -> np.ndarray:
    """Round to single precision, which costs the quadrature nothing and gives gstat's digits."""
    return weights.astype(np.float32).astype(float)


@dataclass(frozen=True)
class Support:
    """Weighted offsets, east and north, from a block's centre."""

    offsets: np.ndarray
    weights: np.ndarray
    frame: LocalFrame

    @classmethod
    def of(cls, block: Any, frame: LocalFrame) -> "Support":
        """Read a side, a width and a height, or a table of offsets."""
        given = np.asarray(block)
        if given.dtype.kind in "iuf" and np.isfinite(given).all():
            if given.shape[1:] == (2,) and len(given):
                weights = np.full(len(given), 1 / len(given))
                return cls(given.astype(float), _as_gstat(weights), frame)
            if given.shape in ((), (2,)) and (given > 0).all():
                nodes, weights = np.polynomial.legendre.leggauss(_GAUSS_ORDER)
                offsets = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2) * given / 2
                return cls(offsets, _as_gstat(np.outer(weights, weights).ravel() / 4), frame)
        raise ValueError(
            "block must be a side above 0, a (width, height), or a table of (east, north) offsets; "
            f"got {block!r}."
        )

    def moments(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean (n, 2) and the covariance of the local east and north over each block."""
        tangents = self.frame.tangents(centres[:, : len(self.frame.origin)])[..., :2]
        shift = np.average(self.offsets, axis=0, weights=self.weights)
        around = self.offsets - shift
        spread = (self.weights * around.T) @ around / self.weights.sum()
        return centres[:, :2] + shift @ tangents, tangents.swapaxes(1, 2) @ spread @ tangents

    def nodes(self, centres: np.ndarray) -> np.ndarray:
        """Return the points of each block, shape (n_blocks, n_nodes, n_axes). A depth stays."""
        n_axes = len(self.frame.origin)
        nodes = centres[:, None].repeat(len(self.weights), axis=1)
        nodes[..., :n_axes] += self.offsets @ self.frame.tangents(centres[:, :n_axes])
        return nodes
