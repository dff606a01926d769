"""How many sites are close to each cell."""

import numpy as np

from sksoil._kernels import summing_kernel


@summing_kernel
def crowding(
    cells: np.ndarray,
    cell_groups: np.ndarray,
    sites: np.ndarray,
    site_groups: np.ndarray,
    softness: np.float32,
) -> np.ndarray:
    """Sum ``1 / (1 + (distance / softness)²)²`` over the sites outside each cell's group."""
    out, base = np.empty(cells.shape[1]), softness * softness
    for cell in range(len(out)):
        east, north, up = cells[0, cell], cells[1, cell], cells[2, cell]
        group, total = cell_groups[cell], np.float32(0)
        for i in range(sites.shape[1]):
            a, b, c = sites[0, i] - east, sites[1, i] - north, sites[2, i] - up
            nearness = base / (base + a * a + b * b + c * c)
            total += nearness * nearness * np.float32(site_groups[i] != group)
        out[cell] = total
    return out
