# A linear system: -u'' = 12 x^2 on (0, 1) with u(0) = u(1) = 0, by finite differences.
# The exact solution is u = x - x^4.

params:
  n: 200    # interior grid points

steps:
  h: 1 / (n + 1)
  x: h * arange(1, n + 1)

  # The second difference, negated: 2 on the diagonal and -1 on either side.
  A: (2 * eye(n) - eye(n, k=1) - eye(n, k=-1)) / h**2
  u: solve(A, 12 * x**2)

  # The root mean square of the error.
  error: mean((u - (x - x**4))**2)**0.5

# The scheme is of second order: here it is off by h^2 x (1 - x), at most h^2 / 4.
assert:
  - error < h**2 / 4

output:
  file: poisson.out.h5
  save: [x, u, error]
