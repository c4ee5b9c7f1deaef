#!/usr/bin/env python3
"""Write digits.h5, beside this script, from scikit-learn's copy of the UCI handwritten digits."""

from pathlib import Path

import h5py
import numpy as np
from sklearn.datasets import load_digits

CREDIT = {
    "title": "Optical Recognition of Handwritten Digits (the test set)",
    "creators": "E. Alpaydin and C. Kaynak, 1998",
    "source": "UCI Machine Learning Repository, as shipped with scikit-learn",
    "url": "https://archive.ics.uci.edu/ml/datasets/Optical+Recognition+of+Handwritten+Digits",
    "license": "CC BY 4.0",
}


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    with h5py.File(Path(__file__).with_name("digits.h5"), "w") as file:
        file.attrs.update(CREDIT)
        for name, values in {"images": images, "labels": labels}.items():
            # Without times, every run writes the same bytes.
            file.create_dataset(
                name,
                data=values.astype(np.uint8),
                chunks=values.shape,
                compression="gzip",
                track_times=False,
            )


if __name__ == "__main__":
    main()
