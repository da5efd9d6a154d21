"""Small charts in plain text."""

from collections.abc import Sequence

BLOCKS, ASCII = "▁▂▃▄▅▆▇█", "_.:-=+*#"


def sparkline(values: Sequence[float], top: float, width: int, levels: str = BLOCKS) -> str:
    """Values are sampled, since an average would smooth the compactions away."""
    columns = min(width, len(values))
    samples = (values[(column + 1) * len(values) // columns - 1] for column in range(columns))
    return "".join(levels[min(len(levels) - 1, int(value / (top or 1) * len(levels)))] for value in samples)


def scatter(points: Sequence[tuple[float, float, str]], width: int = 56, height: int = 10) -> list[str]:
    """Each point is a bill, a miss rate and a character. A later point covers an earlier one."""
    bills, rates = [point[0] for point in points], [point[1] for point in points]
    grid = [[" "] * width for _ in range(height)]
    for bill, rate, mark in points:
        grid[height - 1 - _cell(rate, rates, height)][_cell(bill, bills, width)] = mark
    labels = [f"{max(rates):.1%}", *[""] * (height - 2), f"{min(rates):.1%}"]
    least, most = f"{min(bills):,.0f}", f"{max(bills):,.0f}"
    return [
        " misses",
        *(f"{label:>7} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)),
        f"{'':>7} +{'-' * width}",
        f"{'':>9}{least}{'bill per step':^{width - len(least) - len(most)}}{most}",
    ]


def _cell(value: float, values: Sequence[float], cells: int) -> int:
    return round((value - min(values)) / (max(values) - min(values) or 1) * (cells - 1))
