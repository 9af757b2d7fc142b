"""Rings and numbers on a picture of red, green, blue and alpha bands."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

RING_RADIUS = 9
_RING_COLOUR, _TEXT_COLOUR, _EDGE_COLOUR = (0, 255, 255, 255), (255, 255, 255, 255), (0, 0, 0, 255)
_REACH = RING_RADIUS + 2
_DIGITS = """
### .#. ### ### #.# ### ### ### ### ###
#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#
#.# .#. ### ### ### ### ### .#. ### ###
#.# .#. #.. ..# ..# ..# #.# .#. #.# ..#
### ### ### ### ..# ### ### .#. ### ###
"""
_FONT = np.array([[dot == "#" for dot in f"{line} "] for line in _DIGITS.split("\n")[1:-1]])
_DOT = 2  # pixels

Area = tuple[slice, slice]


def draw_rings(picture: np.ndarray, centres: Sequence[tuple[int, int]]) -> None:
    """A bright ring with dark edges shows on any ground. Given three bands, it leaves alpha be."""
    off_ring = abs(np.hypot(*(np.indices((2 * _REACH + 1,) * 2) - _REACH)) - RING_RADIUS)
    for stamp, colour in ((off_ring < 2, _EDGE_COLOUR), (off_ring < 1, _RING_COLOUR)):
        for row, col in centres:
            _paint(picture, row - _REACH, col - _REACH, stamp, colour)


def draw_numbers(picture: np.ndarray, centres: Sequence[tuple[int, int]]) -> None:
    """Number the rings from 1, each on the side where that hides least."""
    taken = np.zeros(picture.shape[1:], bool)
    for row, col in centres:
        taken[_area(row - _REACH, col - _REACH, (2 * _REACH + 1,) * 2)] = True
    cf = []
    for number, (row, col) in enumerate(centres, 1):
        text = _text(number)
        height, width = text.shape
        beside, level = col - width // 2, row - height // 2
        corners = [(level, col + _REACH + 1), (level, col - _REACH - width)]
        corners += [(row - _REACH - height, beside), (row + _REACH + 1, beside)]
        free = [np.count_nonzero(~taken[_area(*corner, text.shape)]) for corner in corners]
        corner = corners[free.index(max(free))]
        taken[_area(*corner, text.shape)] = True
        cf.append((corner, text))
    for (top, left), text in reversed(cf):  # where they crowd, the strongest stay legible
        _paint(picture, top, left, np.ones_like(text), _EDGE_COLOUR)
        _paint(picture, top, left, text, _TEXT_COLOUR)


def _text(number: int) -> np.ndarray:
    columns = [3, *(4 * int(digit) + i for digit in str(number) for i in range(4))]  # 3 is blank
    dots = np.zeros((len(_FONT) + 2, len(columns)), bool)
    dots[1:-1] = _FONT[:, columns]
    return dots.repeat(_DOT, 0).repeat(_DOT, 1)


def _area(top: int, left: int, shape: Sequence[int]) -> Area:
    bottom, right = max(top + shape[0], 0), max(left + shape[1], 0)
    return slice(max(top, 0), bottom), slice(max(left, 0), right)


def _paint(
    picture: np.ndarray, top: int, left: int, stamp: np.ndarray, colour: Sequence[int]
) -> None:
    rows, cols = _area(top, left, stamp.shape)
    area = picture[:, rows, cols]
    shown = stamp[rows.start - top :, cols.start - left :][: area.shape[1], : area.shape[2]]
    area[:, shown] = np.reshape(colour[: len(picture)], (-1, 1))
