"""Draw rings and numbers around the peaks in a preview."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

RING_RADIUS = 9
_OUTER_RADIUS = RING_RADIUS + 1  # the radius of the ring's dark outline
_FONT_SIZE, _LABEL_HEIGHT, _LABEL_MARGIN = 13, 14, 2  # in pixels


def draw_rings(picture: Image.Image, centres: Sequence[tuple[int, int]]) -> None:
    """Ring each (row, column) in a bright colour with dark edges, which shows on any ground."""
    draw = ImageDraw.Draw(picture)
    for radius, width, colour in ((_OUTER_RADIUS, 4, "black"), (RING_RADIUS, 2, "cyan")):
        for row, col in centres:
            draw.circle((col, row), radius, outline=colour, width=width)


def draw_numbers(picture: Image.Image, centres: Sequence[tuple[int, int]]) -> None:
    """Number the rings from 1. Each label goes on the side of its ring that has the most room."""
    font, gap = ImageFont.load_default(_FONT_SIZE), _OUTER_RADIUS + 1
    # `free` is True where a label may still be drawn. Cropping beyond its edge gives False, so a
    # label also avoids leaving the picture.
    free = Image.new("1", picture.size, True)
    for row, col in centres:
        free.paste(False, (col - gap, row - gap, col + gap, row + gap))
    labels = []
    for number, (row, col) in enumerate(centres, 1):
        width, height = round(font.getlength(str(number))) + 2 * _LABEL_MARGIN, _LABEL_HEIGHT
        left, top = col - width // 2, row - height // 2
        corners = [(col + gap + 1, top), (col - gap - width, top)]
        corners += [(left, row - gap - height), (left, row + gap + 1)]
        boxes = [(x, y, x + width, y + height) for x, y in corners]
        box = max(boxes, key=lambda box: np.count_nonzero(np.asarray(free.crop(box))))
        free.paste(False, box)
        labels.append((str(number), box))
    draw = ImageDraw.Draw(picture)
    for text, box in reversed(labels):  # where labels overlap, the strongest peak's is on top
        picture.paste("black", box)
        draw.text((box[0] + _LABEL_MARGIN, box[1] + _LABEL_HEIGHT // 2), text, "white", font, "lm")
