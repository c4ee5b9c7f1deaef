inputs:
  A: {file: in.h5, dataset: A, shape: [40, 40]}
  b: {file: in.h5, dataset: b, shape: [40], dtype: float32}
sweep:
  t: logspace(-1, 1, 3)
  n: [2, 5]
steps:
  w, V: eigh(A.T @ A + t * eye(40))
  x: {expr: "sum(V[:, :n]) + w", device: 1, after: [b]}
output: {file: out.h5, save: {"a/b": x}, order: column}
