# Cosmology: a Gaussian density field is drawn from a table of its power spectrum, and the spectrum
# is then measured again, in shells of wavenumber.

params:
  n: 32       # cells along a side
  box: 500    # in megaparsecs

inputs:
  table_k: {values: [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64]}
  table_P: {values: [22000, 25000, 16000, 7500, 2700, 800, 200]}

functions:
  model(k): exp(interp(log(k), log(table_k), log(table_P)))

steps:
  side: 2 * pi * fftfreq(n, d=box / n)
  kx, ky, kz: meshgrid(side, side, 2 * pi * rfftfreq(n, d=box / n), indexing='ij')
  k: sqrt(kx ** 2 + ky ** 2 + kz ** 2)
  amplitude: where(k > 0, sqrt(model(k) * (n / box) ** 3), 0)
  density: irfftn(rfftn(randn((n, n, n), seed=1)) * amplitude, s=(n, n, n))

  power: abs(rfftn(density)) ** 2 * (box / n ** 2) ** 3
  modes, edges: histogram(k, bins=8, range=(3 * pi / box, pi * (n + 0.5) / box))
  wavenumber: histogram(k, edges, weights=k)[0] / modes
  measured: histogram(k, edges, weights=power)[0] / modes
  slope: gradient(log(measured), log(wavenumber))
  sigma: sqrt(trapezoid(wavenumber ** 2 * measured, wavenumber) / (2 * pi ** 2))

assert:
  - all(abs(measured / model(wavenumber) - 1) < 4 / sqrt(modes))
  - slope[2:].mean() < -1

output:
  file: power_spectrum.out.h5
  save: [density, wavenumber, measured, slope, sigma]
