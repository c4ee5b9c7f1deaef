# A step of image restoration, as the textbook has it. H 2,048 x 6,144; y 2,048; x 6,144.
inputs:
  H: restore.h5:/H
  y: restore.h5:/y
  x: restore.h5:/x
steps:
  Hp: H.T @ inv(H @ H.T)
  x_new: Hp @ y + (eye(H.shape[1]) - Hp @ H) @ x
output:
  file: restore.out.h5
  save: [x_new]
