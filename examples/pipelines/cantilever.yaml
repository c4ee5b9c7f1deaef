# A steel beam, clamped at one end: its deflection under a load, and its lowest modes of vibration.
# The matrices come from a finite-element program, as sparse Matrix Market files.

params:
  modes: 4
  tolerance: 1e-10

inputs:
  K: {file: ../data/cantilever/K.mtx, is: spd}    # stiffness, N/m
  M: ../data/cantilever/M.mtx                     # lumped mass, kg
  load: ../data/cantilever/f.mtx                  # one column: 1 kN down, at the tip

steps:
  f: load[:, 0]
  n: f.size

  # K u = f, by conjugate gradients with Jacobi's preconditioner. Only K's entries are stored.
  d: diag(K)
  cg:
    loop:
      start:
        u: zeros(n)
        r: f
        p: f / d
      steps:
        rz: r @ (r / d)
        Kp: K @ p
        a: rz / (p @ Kp)
      next:
        u: u + a * p
        r: r - a * Kp
        p: next.r / d + next.r @ (next.r / d) / rz * p
      until: norm(r) <= tolerance * norm(f)
      count: 10 * n
  tip_deflection: cg.u[-1]

  # K x = omega^2 M x. Scaling by the diagonal M makes it a standard problem, which is still sparse.
  scale: 1 / sqrt(diag(M))
  omega2, V: eigh(scale[:, None] * K * scale, subset_by_index=(0, modes - 1))
  shapes: scale[:, None] * V
  hertz: sqrt(omega2) / (2 * pi)

  # Beam theory, for a section of 0.01 m by 0.1 m and a length of 1 m.
  EI: 210e9 * 0.01 * 0.1 ** 3 / 12
  mass_per_metre: 7850 * 0.01 * 0.1

assert:
  - norm(K @ cg.u - f) < 1e-8 * norm(f)
  - norm(K @ shapes - M @ shapes * omega2) < 1e-8 * norm(K @ shapes)
  - abs(tip_deflection / (-1000 / (3 * EI)) - 1) < 0.03
  - abs(hertz[0] / (1.875 ** 2 * sqrt(EI / mass_per_metre) / (2 * pi)) - 1) < 0.03

output:
  file: cantilever.out.h5
  save: [cg.u, cg.iterations, tip_deflection, hertz, shapes]
