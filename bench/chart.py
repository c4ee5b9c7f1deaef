"""Draws each program's time on each job as an SVG chart."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from html import escape

from measure import Measurement

Programs = Mapping[str, Measurement]

PANELS: dict[str, Callable[[Measurement], float]] = {
    "whole process": lambda measured: measured.process_seconds,
    "arithmetic alone": lambda measured: measured.compute_seconds,
}
LINE, GAP = 16, 12
NAMES_WIDTH, BARS_WIDTH, PANEL_WIDTH = 170, 250, 340


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + LINE - 4:.0f}" {style}>{escape(words)}</text>'


def draw_bars(x: int, y: int, seconds: Mapping[str, float]) -> Iterator[str]:
    """Each job has its own scale, which the slowest program fills."""
    slowest = max(seconds.values())
    for line, (program, own) in enumerate(seconds.items()):
        top, width = y + line * LINE, max(1, BARS_WIDTH * own / slowest)
        colour = "#d9661f" if program == "lapipe" else "#9aa3af"
        size = f'width="{width:.0f}" height="{LINE - 3}"'
        yield f'<rect x="{x}" y="{top + 2}" {size} fill="{colour}"/>'
        yield text(x + width + 5, top, f"{own:.3g} s")


def draw_job(y: int, job: str, programs: Programs) -> Iterator[str]:
    yield text(10, y, job, 'font-weight="bold"')
    for line, program in enumerate(programs):
        yield text(NAMES_WIDTH - 6, y + line * LINE, program, 'text-anchor="end"')
    for column, seconds_of in enumerate(PANELS.values()):
        seconds = {program: seconds_of(measured) for program, measured in programs.items()}
        yield from draw_bars(NAMES_WIDTH + column * PANEL_WIDTH, y, seconds)


def draw_chart(title: str, jobs: Mapping[str, Programs]) -> str:
    parts = [text(10, GAP, title)]
    y = 2 * GAP + LINE
    for column, heading in enumerate(PANELS):
        parts.append(text(NAMES_WIDTH + column * PANEL_WIDTH, y, heading, 'font-weight="bold"'))
    y += LINE + GAP // 2
    for job, programs in jobs.items():
        if programs:
            parts.extend(draw_job(y, job, programs))
            y += len(programs) * LINE + GAP
    width = NAMES_WIDTH + len(PANELS) * PANEL_WIDTH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
