# A Kalman update, as the textbook has it. P 4,096 x 4,096 and R 2,048 x 2,048, positive definite;
# H 2,048 x 4,096; x 4,096; z 2,048.
inputs:
  P: {file: update.h5, dataset: /P, is: spd}
  H: update.h5:/H
  R: {file: update.h5, dataset: /R, is: spd}
  x: update.h5:/x
  z: update.h5:/z
steps:
  K: P @ H.T @ inv(H @ P @ H.T + R)
  x_new: x + K @ (z - H @ x)
  P_new: (eye(P.shape[0]) - K @ H) @ P
output:
  file: update.out.h5
  save: [x_new, P_new]
