# Principal components of handwritten digits: the few patterns that make up most of each image.

params:
  keep: 16    # components, of 64

inputs:
  images: ../data/digits.h5:/images    # 1,797 x 64: an 8 x 8 image in each row

steps:
  X: images - mean(images, axis=0)

  # A function with several results binds several names. Singular values come largest first.
  U, s, Vh: svd(X)
  components: reshape(Vh[:keep], (keep, 8, 8))
  scores: U[:, :keep] * s[:keep]

  variances: s ** 2 / (X.shape[0] - 1)
  explained: cumsum(variances) / sum(variances)
  needed_for_90_percent: find(explained >= 0.9) + 1

  # What the kept components leave out.
  lost: norm(X - scores @ Vh[:keep]) ** 2 / norm(X) ** 2

  # The other way to the variances: the eigenvalues of the covariance, which come smallest first.
  eigenvalues: eigvalsh(X.T @ X / (X.shape[0] - 1))

assert:
  - abs(lost - (1 - explained[keep - 1])) < 1e-12
  - norm(eigenvalues[::-1] - variances) < 1e-12 * variances[0]
  - needed_for_90_percent == 21

output:
  file: pca.out.h5
  save: [components, scores, explained, needed_for_90_percent, lost]
