#!/usr/bin/env python3
"""Write cantilever/, beside this script: a finite-element model of a clamped steel beam."""

from itertools import product
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

LENGTH, DEPTH, THICKNESS = 1.0, 0.1, 0.01  # m
YOUNG, POISSON, DENSITY = 210e9, 0.3, 7850.0  # Pa, 1, kg/m^3
LAYERS = 4  # of square elements, through the depth
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def element_stiffness() -> np.ndarray:
    """Of a bilinear square in plane stress, of any size, by Gauss's rule of 2 x 2 points."""
    shear = (1 - POISSON) / 2
    elasticity = np.array([[1, POISSON, 0], [POISSON, 1, 0], [0, 0, shear]])
    stiffness = np.zeros((8, 8))
    for point in product([-(3**-0.5), 3**-0.5], repeat=2):
        along_x, along_y = (CORNERS * (1 + CORNERS * point)[:, ::-1] / 4).T
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = along_x
        strain[1, 1::2] = strain[2, ::2] = along_y
        stiffness += strain.T @ elasticity @ strain
    return stiffness * THICKNESS * YOUNG / (1 - POISSON**2)


def main() -> None:
    side = DEPTH / LAYERS
    nodes = np.arange((round(LENGTH / side) + 1) * (LAYERS + 1)).reshape(-1, LAYERS + 1)
    elements = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], axis=-1)
    unknowns = (2 * elements[..., None] + [0, 1]).reshape(-1, 8)
    places = np.repeat(unknowns, 8, axis=1).ravel(), np.tile(unknowns, 8).ravel()
    entries = np.tile(element_stiffness().ravel(), len(unknowns))
    stiffness = scipy.sparse.csr_matrix((entries, places))
    masses = np.bincount(unknowns.ravel()) * DENSITY * THICKNESS * side**2 / 4
    load = np.zeros(2 * nodes.size)
    load[2 * nodes[-1] + 1] = -1000 / (LAYERS + 1)

    free = slice(2 * (LAYERS + 1), None)
    folder = Path(__file__).with_name("cantilever")
    folder.mkdir(exist_ok=True)
    scipy.io.mmwrite(folder / "K.mtx", stiffness[free, free], symmetry="symmetric")
    scipy.io.mmwrite(folder / "M.mtx", scipy.sparse.diags(masses[free]), symmetry="symmetric")
    scipy.io.mmwrite(folder / "f.mtx", load[free, None])


if __name__ == "__main__":
    main()
