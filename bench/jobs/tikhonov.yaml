# Tikhonov regularisation, as the textbook has it. A 8,192 x 4,096, G 4,096 x 4,096, b 8,192.
inputs:
  A: tikhonov.h5:/A
  G: tikhonov.h5:/G
  b: tikhonov.h5:/b
steps:
  x: inv(A.T @ A + G.T @ G) @ A.T @ b
output:
  file: tikhonov.out.h5
  save: [x]
