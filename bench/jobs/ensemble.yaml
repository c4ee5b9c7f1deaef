# An ensemble Kalman step, as the textbook has it. B 4,096 x 4,096 and R 2,048 x 2,048, positive
# definite; H 2,048 x 4,096; X 4,096 x 256; Y 2,048 x 256.
inputs:
  B: {file: ensemble.h5, dataset: /B, is: spd}
  H: ensemble.h5:/H
  R: {file: ensemble.h5, dataset: /R, is: spd}
  X: ensemble.h5:/X
  Y: ensemble.h5:/Y
steps:
  X_new: X + inv(inv(B) + H.T @ inv(R) @ H) @ H.T @ inv(R) @ (Y - H @ X)
output:
  file: ensemble.out.h5
  save: [X_new]
