#!/usr/bin/env python3
"""Write snapshots/snap_STEP.h5, beside this script: two simulated waves, with 0.1% of noise."""

from pathlib import Path

import h5py
import numpy as np

STEPS = 16
DT = 0.1
# The amplitude, the wave number, the frequency and the rate of growth.
WAVES = [(1.0, 1, 0.8, -0.1), (0.4, 3, 2.1, -0.5)]


def main() -> None:
    folder = Path(__file__).with_name("snapshots")
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(1)
    y, x = np.ogrid[-2:2:12j, 0 : 2 * np.pi : 24j]
    for step in range(STEPS):
        t = step * DT
        u = 0.001 * rng.standard_normal((y.size, x.size))
        for amplitude, number, frequency, growth in WAVES:
            phase = number * x - 2 * np.pi * frequency * t
            u += amplitude * np.exp(growth * t - y**2) * np.cos(phase)
        with h5py.File(folder / f"snap_{step}.h5", "w") as file:
            # Without times, every run writes the same bytes.
            file.create_dataset("u", data=u.astype("f4"), track_times=False)
            file.attrs["dt"] = DT


if __name__ == "__main__":
    main()
