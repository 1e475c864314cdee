"""The few shapes that the manual's pictures are made of."""

from xml.sax.saxutils import escape

WIDTH = 960


def label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def picture(height: float, parts: list[str]) -> str:
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
    font = ' font-family="sans-serif" font-size="12">'
    return "\n".join([head + font, box(0, 0, WIDTH, height, "white"), *parts, "</svg>"])
