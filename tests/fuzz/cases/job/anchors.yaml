x-common: &c {file: "${p}.h5", dataset: A, shape: [9, 9]}
params: {p: run, q: 1.0d-3}
inputs:
  A: *c
  B: {<<: *c, is: lower}
  v: {values: [[1, 2j]], dtype: complex64}
functions:
  f(x, y): >
    x @ y +
    q
output:
  file: out.h5
  save: {"\e[2J": 'f(A, y=B) * v[0, 1]'}
