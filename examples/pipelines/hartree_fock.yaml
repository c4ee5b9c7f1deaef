# The Hartree-Fock energy of a chain of hydrogen atoms in the STO-3G basis, from the integrals to
# the self-consistent field. With --set atoms=2 it is the textbook's -1.1167 hartree.

params:
  atoms: 4      # an even number
  bond: 1.4     # in bohr

functions:
  boys(t): where(t < 1e-12, 1, sqrt(pi / t) * erf(sqrt(t)) / 2)
  squared(d): (d ** 2).sum(-1)

steps:
  # Each atom's orbital is a sum of three Gaussians, whose weights are a column of W.
  exponents: array([3.42525091, 0.62391373, 0.16885540])
  weights: array([0.15432897, 0.53532814, 0.44463454]) * (2 * exponents / pi) ** 0.75
  W: kron(eye(atoms), weights[:, None])
  R: outer(arange(atoms) * bond, array([0, 0, 1]))
  a: tile(exponents, atoms)
  A: R.repeat(3, 0)

  # The product of two Gaussians is one with exponent p, centre P and height K.
  p: a[:, None] + a
  mu: outer(a, a) / p
  r2: squared(A[:, None] - A)
  K: exp(-mu * r2)
  P: ((a[:, None] * A)[:, None] + a[:, None] * A) / p[..., None]

  overlap: (pi / p) ** 1.5 * K
  kinetic: mu * (3 - 2 * mu * r2) * overlap
  attraction: -2 * pi / p * K * boys(p[..., None] * squared(P[:, :, None] - R)).sum(2)
  S: W.T @ overlap @ W
  h: W.T @ (kinetic + attraction) @ W
  q: p[..., None, None]
  repulsion: >-
    2 * pi ** 2.5 / (p * q * sqrt(p + q)) * K[..., None, None] * K
    * boys(p * q / (p + q) * squared(P[:, :, None, None] - P))
  eri: einsum('pqrs,pi,qj,rk,sl->ijkl', repulsion, W, W, W, W, optimize=True)

  scf:
    loop:
      start:
        D: zeros_like(h)
        before: ones_like(h)
        F: h
      steps:
        _, C: eigh(F, S)
        occupied: C[:, :atoms // 2]
      next:
        D: 2 * occupied @ occupied.T
        before: D
        F: h + einsum('pqrs,rs->pq', eri - eri.swapaxes(1, 2) / 2, next.D)
      until: allclose(D, before, rtol=0, atol=1e-9)
      count: 100

  i, j: triu_indices(atoms, 1)
  energy: (scf.D * (h + scf.F)).sum() / 2 + sum(1 / norm(R[i] - R[j], axis=1))
  charges: 1 - (scf.D @ S).diagonal()

assert:
  - abs(charges.sum()) < 1e-9
  - allclose(eri, eri.transpose(2, 3, 0, 1))
  - allclose(scf.F @ scf.D @ S, S @ scf.D @ scf.F, atol=1e-7)

output:
  file: hartree_fock.out.h5
  save: [energy, charges, S, h, eri, scf.iterations]
