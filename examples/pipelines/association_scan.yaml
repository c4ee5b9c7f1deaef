# A genome-wide association scan. Each of many variants is tested against a trait, with age and
# ancestry regressed out of both. Two of the variants have an effect.

params:
  people: 300
  variants: 600

steps:
  # Simulate genotypes of 0, 1 or 2 copies, of which 2% are missing, and the trait.
  frequency: 0.1 + 0.4 * rand(variants, seed=1)
  copies: (rand((people, variants, 2), seed=2) < frequency[:, None]).sum(2).astype(float)
  called: where(rand((people, variants), seed=3) < 0.02, nan, copies)
  age: 50 + 10 * randn(people, seed=4)
  y: copies[:, [10, 500]] @ array([0.9, -0.8]) + 0.02 * age + randn(people, seed=5)

  # The leading principal components of the genotypes stand for ancestry.
  G: where(isnan(called), nanmean(called, axis=0), called)
  U, _, _: svd((G - G.mean(0)) / G.std(0), k=3)
  covariates: column_stack([ones(people), age, U])

  # One projection serves all the regressions.
  n, k: covariates.shape
  Q, _: qr(covariates)
  G_left: G - Q @ (Q.T @ G)
  y_left: y - Q @ (Q.T @ y)
  squares: einsum('ij,ij->j', G_left, G_left)
  effect: G_left.T @ y_left / squares
  t: effect / sqrt((y_left @ y_left / squares - effect ** 2) / (n - k - 1))
  p: 2 * stdtr(n - k - 1, -abs(t))

  # The median chi-square over that of chance, and Benjamini and Hochberg's test at a rate of 1%.
  inflation: median(t ** 2) / ndtri(0.25) ** 2
  ranked: sort(p)
  threshold: where(ranked <= 0.01 * arange(1, len(p) + 1) / len(p), ranked, 0).max()
  discoveries: sum(p <= threshold)
  strongest: p.argsort()[:2]

assert:
  - all(sort(strongest) == array([10, 500]))
  - discoveries == 2
  - abs(inflation - 1) < 0.2

output:
  file: association_scan.out.h5
  save: [G, age, y, effect, p, inflation, discoveries, strongest]
