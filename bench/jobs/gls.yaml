# Generalised least squares, as the textbook has it. X 6,144 x 1,024; M 6,144 x 6,144, positive
# definite; y 6,144.
inputs:
  X: gls.h5:/X
  M: {file: gls.h5, dataset: /M, is: spd}
  y: gls.h5:/y
steps:
  b: inv(X.T @ inv(M) @ X) @ X.T @ inv(M) @ y
output:
  file: gls.out.h5
  save: [b]
