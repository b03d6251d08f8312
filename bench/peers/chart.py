"""Draws the README's chart: chart.py < docs/images/speed.csv > docs/images/speed.svg"""

import csv
import html
import itertools
import math
import sys

WIDTH, LEFT, RIGHT, ROW, BAR = 680, 270, 50, 16, 12
WIN, LOSS = "#2a6fb0", "#d1552b"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}"{attributes}>{html.escape(words)}</text>'


def draw(rows: list[dict[str, str]]) -> str:
    """Draws each row's speed-up as a bar on a logarithmic axis, under the name of its group."""
    powers = [math.log2(float(row["speed_up"])) for row in rows]
    low, high = math.floor(min(0, *powers)), math.ceil(max(1, *powers))

    def x_of(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    bars, y = [], 0
    for group, members in itertools.groupby(rows, key=lambda row: row["group"]):
        y += ROW + 6
        bars.append(text(8, y, group, ' font-weight="bold"'))
        for row in members:
            y += ROW
            ratio = float(row["speed_up"])
            start, end = sorted((x_of(1), x_of(ratio)))
            colour = WIN if ratio > 1 else LOSS
            bars.append(text(20, y, row["work"]))
            bars.append(f'<rect x="{start}" y="{y - 10}" width="{end - start:.1f}" height="{BAR}" fill="{colour}"/>')
            bars.append(text(end + 4, y, f"{row['speed_up']}×"))

    axis = []
    for power in range(low, high + 1):
        x = x_of(2**power)
        axis.append(f'<path d="M{x} {ROW + 10}V{y + 8}" stroke="{"#444" if power == 0 else "#e4e4e4"}"/>')
        axis.append(text(x, y + 24, f"{2**power:g}×", ' text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 34}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *axis, *bars, "</svg>\n"])


if __name__ == "__main__":
    sys.stdout.write(draw(list(csv.DictReader(sys.stdin))))
