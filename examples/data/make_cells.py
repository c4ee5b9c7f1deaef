#!/usr/bin/env python3
"""Write cells.h5ad, beside this script: simulated RNA counts of single cells of three types."""

from pathlib import Path

import anndata
import numpy as np
import scipy.sparse

CELLS, GENES, MARKERS = 300, 400, 20
TYPES = np.array(["B cell", "T cell", "monocyte"])


def main() -> None:
    rng = np.random.default_rng(1)
    types = rng.integers(len(TYPES), size=CELLS)
    expression = np.tile(rng.lognormal(-2.8, 1, GENES), (len(TYPES), 1))
    for row in expression:
        row[rng.choice(GENES, MARKERS, replace=False)] += 2
    depths = rng.lognormal(0, 0.3, (CELLS, 1))
    counts = scipy.sparse.csr_matrix(rng.poisson(depths * expression[types]), dtype=np.float32)
    cells = anndata.AnnData(counts, obs={"cell_type": TYPES[types]})
    cells.write_h5ad(Path(__file__).with_name("cells.h5ad"), compression="gzip")


if __name__ == "__main__":
    main()
