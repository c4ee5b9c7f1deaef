# Principal components of single-cell RNA counts, from an anndata file. The steps are those of
# scanpy's normalize_total, log1p and pca.

params:
  components: 10

inputs:
  counts: ../data/cells.h5ad:/X                       # sparse: a row for each cell
  cell_type: ../data/cells.h5ad:/obs/cell_type/codes  # only to check the result

steps:
  cells: counts.shape[0]

  # Scaling the rows and log1p both keep zeros, so X is as sparse as the counts.
  depth: sum(counts, axis=1)
  X: log1p(counts * (median(depth) / depth)[:, None])

  U, s, Vh: svd(X - mean(X, axis=0), k=components)
  X_pca: U * s
  loadings: Vh.T
  variance_ratio: s ** 2 / cells / sum(var(X, axis=0))

  # In the first two components, each cell should lie nearest to the centre of its own type.
  members: cell_type == arange(3)[:, None]
  centres: members @ X_pca[:, :2] / sum(members, axis=1)[:, None]
  agreement: mean(argmin(cdist(X_pca[:, :2], centres), axis=1) == cell_type)

assert:
  - agreement > 0.99
  - variance_ratio[1] > 5 * variance_ratio[2]
  - max(abs(loadings.T @ loadings - eye(components))) < 1e-4

output:
  file: single_cell.out.h5
  save: [X_pca, loadings, variance_ratio, agreement]
