# A dynamic mode decomposition of a folder of snapshots: the patterns in a flow that oscillate at
# one frequency, and how fast each grows or decays. To see the frequencies afterwards:
#
#   lapipe show examples/pipelines/dmd.out.h5:/frequency

params:
  rank: 4

# The files are stacked along a new axis in natural order, so snap_2 comes before snap_10.
inputs:
  u: {files: ../data/snapshots/snap_*.h5, dataset: u, stack: 0, dtype: float64}
  dt: {file: ../data/snapshots/snap_0.h5, dataset: /, attribute: dt}

steps:
  # A column for each snapshot. We look for the A that takes each to the next: Y = A X.
  Q: reshape(u, (u.shape[0], -1)).T
  X: Q[:, :-1]
  Y: Q[:, 1:]

  # A is never formed, only its projection on the leading singular vectors of X.
  U, s, Vh: svd(X, k=rank)
  AU: Y @ Vh.T / s
  mu, W: eig(U.T @ AU)
  Phi: AU @ W

  frequency: imag(log(mu)) / (2 * pi * dt)
  growth: real(log(mu)) / dt

  # The first snapshot gives the amplitudes, and those predict all the others.
  b: lstsq(Phi, Q[:, 0])
  predicted: Phi @ (b[:, None] * mu[:, None] ** arange(Q.shape[1]))
  misfit: norm(predicted - Q) / norm(Q)

assert:
  # The data hold two waves, each of which is a pair of conjugate modes.
  - abs(min(abs(frequency)) - 0.8) < 1e-3
  - abs(max(frequency) - 2.1) < 1e-3
  - abs(growth[argmax(frequency)] + 0.5) < 0.01
  - misfit < 0.01

output:
  file: dmd.out.h5
  save:
    frequency: {expr: frequency, dims: [mode], attrs: {units: Hz}}
    growth: {expr: growth, dims: [mode], attrs: {units: 1/s}}
    modes:
      expr: reshape((Phi * b).T, (rank, u.shape[1], u.shape[2]))
      dims: [mode, y, x]
    misfit: misfit
