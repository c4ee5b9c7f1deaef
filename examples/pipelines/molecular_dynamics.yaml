# A Lennard-Jones liquid in a periodic box, by the leapfrog method. From the trajectory come the
# radial distribution function and the coefficient of diffusion. Units are those of the potential.

params:
  cells: 4
  density: 0.8
  cutoff: 2.1    # less than half of the box
  dt: 0.004
  count: 200

functions:
  nearest(d): d - L * round(d / L)    # of a vector's periodic images

steps:
  N: cells ** 3
  L: (N / density) ** (1 / 3)
  X, Y, Z: meshgrid(arange(cells), arange(cells), arange(cells))
  lattice: column_stack([X.flatten(), Y.flatten(), Z.flatten()]) * L / cells
  kicks: randn(lattice.shape, seed=1)

  md:
    loop:
      count: count
      start:
        x: lattice
        v: kicks - kicks.mean(0)
      steps:
        d: nearest(x[:, None] - x)
        r2: (d ** 2).sum(-1)
        push: where((0 < r2) & (r2 < cutoff ** 2), 48 / r2 ** 7 - 24 / r2 ** 4, 0)
        force: (push[..., None] * d).sum(1)
      next:
        v: v + dt * force
        x: x + dt * next.v
      collect:
        path: x

  i, j: triu_indices(N, 1)
  pairs, edges: histogram(norm(nearest(md.x[i] - md.x[j]), axis=1), bins=20, range=(0, L / 2))
  g: pairs / (4 / 3 * pi * diff(edges ** 3) * density * N / 2)
  shell: edges[g.argmax()]

  displacement: ((md.path - md.path[0]) ** 2).sum(2).mean(1)
  diffusion: gradient(displacement, dt)[count // 2:].mean() / 6
  speeds: percentile(norm(md.v, axis=1), [10, 50, 90])

assert:
  - allclose(md.v.sum(0), 0)
  - (0.9 < shell) & (shell < 1.2)
  - diffusion > 0

output:
  file: molecular_dynamics.out.h5
  save: [lattice, kicks, g, diffusion, speeds]
