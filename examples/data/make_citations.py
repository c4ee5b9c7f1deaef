#!/usr/bin/env python3
"""Write citations.mtx: each of 200 papers cites three earlier ones, and prefers the well cited."""

from __future__ import annotations

from pathlib import Path

import numpy as np

PAPERS, CITED = 200, 3

generator = np.random.default_rng(0)
appeal = np.ones(PAPERS)
lines = []
for paper in range(CITED, PAPERS):
    chances = appeal[:paper] / appeal[:paper].sum()
    for cited in sorted(generator.choice(paper, CITED, replace=False, p=chances)):
        appeal[cited] += 1
        lines.append(f"{paper + 1} {cited + 1}\n")
header = f"%%MatrixMarket matrix coordinate pattern general\n{PAPERS} {PAPERS} {len(lines)}\n"
(Path(__file__).parent / "citations.mtx").write_text(header + "".join(lines))
