inputs:
  A: {file: in.h5, dataset: A, shape: [40, 40]}
  b: {file: in.h5, dataset: b, shape: [40], dtype: float32}
steps:
  it:
    loop:
      start: {x: b, s: 0}
      steps:
        y: solve(A, x) if s > 1 else A @ x
        inner:
          loop: {count: 3, start: {z: y}, next: {z: z / norm(z)}}
      next:
        x: inner.z
        s: s + x[k]
      until: norm(x) < 1e-9
      count: 20
      index: k
      collect: {r: norm(next.x)}
assert: [it.converged]
output: {file: out.h5, save: [it.x, it.r]}
