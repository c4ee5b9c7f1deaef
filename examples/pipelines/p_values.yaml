# A regression with the table that a statistics package prints: estimates, standard errors, and the
# p-values of t tests and of the F test. The response depends on two of its four predictors.

params:
  n: 200

inputs:
  truth: {values: [1.5, 0.8, 0, -0.4, 0]}    # the intercept, then each predictor's coefficient

steps:
  X: pad(randn((n, 4), seed=1), ((0, 0), (1, 0)), constant_values=1)    # with a column of ones
  y: X @ truth + 0.5 * randn(n, seed=2)

  Q, R: qr(X)
  estimates: solve_triangular(R, Q.T @ y)
  residual: y - X @ estimates
  freedom: n - truth.size
  variance: (residual ** 2).sum() / freedom
  errors: sqrt(variance) * norm(solve_triangular(R, eye(truth.size)), axis=1)

  # Ask for the small tail itself. 1 - stdtr(freedom, abs(t)) would round these p-values to 0.
  t: estimates / errors
  p: 2 * stdtr(freedom, -abs(t))

  # The F test of all four predictors together.
  unexplained: residual.var() / y.var()
  p_model: betainc(freedom / 2, 4 / 2, unexplained)

  quartiles: quantile(residual, [0.25, 0.5, 0.75])

assert:
  - all((p[truth != 0] > 0) & (p[truth != 0] < 1e-15))
  - all(p[truth == 0] > 0.01)
  - (0 < p_model) & (p_model < 1e-40)
  - cond(X) < 2

output:
  file: p_values.out.h5
  save: [estimates, errors, t, p, p_model, quartiles]
