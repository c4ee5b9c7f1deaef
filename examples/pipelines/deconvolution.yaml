# Deconvolution in the frequency domain. Each seismic trace is the earth's reflections, blurred by
# the source's wavelet, and noise. A Wiener filter undoes the blur where the wavelet is stronger than
# the noise, and suppresses the other frequencies.

params:
  traces: 64
  samples: 1000
  dt: 0.002       # seconds
  pitch: 30       # of the wavelet, in hertz
  density: 0.02   # the share of samples that are reflections
  noise: 0.01

functions:
  # Along the last axis. The transforms are long enough that the ends do not wrap around.
  filtered(x, response): irfft(rfft(x, 2 * samples) * response)[..., :samples]
  misfit(estimate, truth): norm(estimate - truth) / norm(truth)

steps:
  # Simulate the traces.
  reflections: >-
    where(rand((traces, samples), seed=1) < density, randn((traces, samples), seed=2), 0)
  t: arange(100) * dt
  wavelet: exp(-40 * t) * cos(2 * pi * pitch * t)
  W: rfft(wavelet, 2 * samples)
  recorded: filtered(reflections, W) + noise * randn((traces, samples), seed=3)

  restored: filtered(recorded, conj(W) / (abs(W) ** 2 + noise ** 2 / density))
  error: misfit(restored, reflections)

  # The mean power spectrum of the traces, under a window.
  frequencies: rfftfreq(samples, dt)
  power: mean(abs(rfft(recorded * hanning(samples))) ** 2, axis=0)
  peak: frequencies[argmax(power)]

assert:
  - error < 0.15
  - error < misfit(recorded, reflections) / 10
  - abs(peak - pitch) < 4

output:
  file: deconvolution.out.h5
  save: [restored, error, frequencies, power, peak]
