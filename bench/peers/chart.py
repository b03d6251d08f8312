"""Draws speed-ups as bars on a logarithmic axis."""

import math

WIDTH, LEFT, TOP, ROW, BAR = 640, 90, 56, 36, 13
SERIES = (("Eager, against libtorch", "#2a6fb0"), ("Compiled, against the faster of libtorch and JAX", "#e08a1e"))


def draw(speed_ups: dict[str, tuple[float, float]]) -> str:
    ratios = [ratio for pair in speed_ups.values() for ratio in pair]
    low, high = math.floor(math.log2(min(1, *ratios))), math.ceil(math.log2(max(2, *ratios)))
    bottom = TOP + ROW * len(speed_ups)

    def x_of(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - 50), 1)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = [f'<rect width="{WIDTH}" height="{bottom + 28}" fill="white"/>']
    for i, (label, colour) in enumerate(SERIES):
        parts.append(f'<rect x="{LEFT}" y="{10 + 18 * i}" width="{BAR}" height="{BAR}" fill="{colour}"/>')
        parts.append(text(LEFT + 20, 21 + 18 * i, label))
    for power in range(low, high + 1):
        x = x_of(2**power)
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{"#444" if power == 0 else "#ddd"}"/>')
        parts.append(text(x, bottom + 16, f"{2**power:g}×", "middle"))
    for row, (workload, pair) in enumerate(speed_ups.items()):
        parts.append(text(LEFT - 8, TOP + ROW * row + 18, workload, "end"))
        for i, (ratio, (_, colour)) in enumerate(zip(pair, SERIES)):
            start, end = sorted((x_of(1), x_of(ratio)))
            y = TOP + ROW * row + (BAR + 1) * i
            parts.append(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="{BAR}" fill="{colour}"/>')
            parts.append(text(end + 4, y + 11, f"{ratio:.1f}×"))
    size = f'width="{WIDTH}" height="{bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *parts, "</svg>\n"])
