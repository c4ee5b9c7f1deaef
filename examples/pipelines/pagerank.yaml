# PageRank of a graph of citations, and the spread of heat from its first paper. The graph is a
# sparse matrix with A[i, j] = 1 if paper i cites paper j. Try your own with --input A=graph.mtx.

params:
  damping: 0.85
  time: 2

inputs:
  A: ../data/citations.mtx

steps:
  # A reader follows one of a paper's citations, or picks any paper if it has none.
  n: len(A)
  cites: A.sum(1)
  moves: diag(where(cites > 0, 1 / cites, 0)) @ A
  walk:
    loop:
      start:
        x: full(n, 1 / n)
        before: zeros(n)
      next:
        x: damping * (x @ moves + sum(x * (cites == 0)) / n) + (1 - damping) / n
        before: x
      until: norm(x - before, 1) < 1e-12
      count: 300
  rank: walk.x
  best: argsort(-rank)[:5]

  # exp(time * (P - I)) times a point source, as a series. P moves along citations in both directions.
  W: A + A.T
  P: W / maximum(W.sum(0), 1)
  source: exp(-time) * (arange(n) == best[0])
  series:
    loop:
      index: k
      count: 30
      start:
        term: source
        total: source
      next:
        term: time / (k + 1) * (P @ term)
        total: total + next.term
  heat: series.total

assert:
  - abs(rank.sum() - 1) < 1e-10
  - abs(heat.sum() - 1) < 1e-10

output:
  file: pagerank.out.h5
  save: [rank, best, heat, walk.iterations]
