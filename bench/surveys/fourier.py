"""Fourier transforms."""

from __future__ import annotations

from surveys.case import Case

SIGNALS = {"m": (8192, 64), "n": (2048, 256)}

CASES = [
    Case("fft_rows", "X[m,n]", "fft(X)", SIGNALS, "zc", powers_of_two=True),
    Case("fft_filter", "X[m,n] h[n]", "ifft(fft(X) * h)", SIGNALS, "zc", powers_of_two=True),
    Case(
        "fft_long_columns",
        "X[n,m]",
        "fft(X, n, 0).T",  # as PyTorch and CuPy store it
        {"m": (256, 16), "n": (65_536, 1024)},
        "zc",
        powers_of_two=True,
    ),
    Case(
        "fft_columns",
        "X[n,m]",
        "irfft(rfft(X * hanning(n)[:, None], n, 0) * rfftfreq(n)[:, None], n, 0)",
        SIGNALS,
        "d",
    ),
    Case(
        "fft_images",
        "X[b,m,n] K[m,n]",
        "irfft2(rfft2(X) * rfft2(K))",
        {"b": (32, 4), "m": (512, 64), "n": (512, 64)},
        powers_of_two=True,
    ),
    Case(
        "fft_volume",
        "X[n,n,n]",
        {
            "smooth": "irfftn(rfftn(X) * exp(-fftfreq(n) ** 2)[:, None])",
            "tapered": "ifftn(ifftshift(fftshift(fftn(smooth)) * hamming(n)))",
            "slopes": "ifft2(fft2(tapered) * fftfreq(n))",
        },
        {"n": (256, 32)},
        "d",
        powers_of_two=True,
    ),
]
