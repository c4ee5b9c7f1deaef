# Gaussian process regression: a curve with error bars through noisy samples. This is algorithm 2.1
# of Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006).
#
#   lapipe run examples/pipelines/gaussian_process.yaml --set length=0.7

params:
  n: 400
  noise: 0.1     # the standard deviation of each measurement
  length: 1.0    # the distance over which the curve varies

functions:
  truth(t): sin(t) + 0.5 * cos(2 * t)
  kernel(s, t): exp(-0.5 * ((s[:, None] - t) / length) ** 2)

steps:
  # Replace these two with inputs to fit your own data.
  x: 10 * rand(n, seed=1)
  y: truth(x) + noise * randn(n, seed=2)

  L: cholesky(kernel(x, x) + noise ** 2 * eye(n))
  weights: cho_solve(L, y)

  # The posterior on a grid.
  grid: linspace(0, 10, 201)
  cross: kernel(x, grid)
  prediction: cross.T @ weights
  deviation: sqrt(1 - sum(solve(L, cross, assume=lower) ** 2, axis=0))

  # Compare this between values of `length` and `noise`: higher is better.
  log_likelihood: -0.5 * dot(y, weights) - sum(log(diagonal(L))) - n / 2 * log(2 * pi)

  miss: prediction - truth(grid)
  rms_error: sqrt(mean(miss ** 2))

assert:
  - rms_error < noise / 2               # closer to the truth than the data are
  - all(abs(miss) < 4 * deviation)      # and within its error bars

output:
  file: gaussian_process.out.h5
  save: [grid, prediction, deviation, log_likelihood, rms_error]
