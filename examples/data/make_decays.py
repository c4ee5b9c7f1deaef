#!/usr/bin/env python3
"""Write decays/*.h5, beside this script: simulated exponential decays with 1% of noise."""

from pathlib import Path

import h5py
import numpy as np

# The number of samples, the amplitude and the rate.
RECORDINGS = [(50, 2.0, 0.5), (50, 1.5, 0.8), (80, 3.0, 1.3), (50, 0.7, 2.1)]


def main() -> None:
    folder = Path(__file__).with_name("decays")
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(1)
    for number, (samples, amplitude, rate) in enumerate(RECORDINGS, start=1):
        time = np.linspace(0, 4, samples)
        signal = amplitude * np.exp(-rate * time + 0.01 * rng.standard_normal(samples))
        with h5py.File(folder / f"run{number}.h5", "w") as file:
            for name, values in {"time": time, "signal": signal, "true_rate": rate}.items():
                # Without times, every run writes the same bytes.
                file.create_dataset(name, data=values, track_times=False)


if __name__ == "__main__":
    main()
