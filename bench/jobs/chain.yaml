# Ten elementwise operations. a and b are 268,435,456 long: 2 GiB each.
inputs:
  a: chain.h5:/a
  b: chain.h5:/b
steps:
  c: maximum((2 * a + b) * (a - 0.5 * b), abs(a)) * b + 1 - a
output:
  file: chain.out.h5
  save: [c]
