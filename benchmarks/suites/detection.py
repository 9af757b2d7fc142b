"""Score `local_peaks` on labelled sets of radar ships and of small infrared targets.

FOLDER holds clones of these GitHub repositories, under their own names. A set whose clones are
absent is skipped. Their authors give no licence, so none of their files is in this project.

    SSDD      HaoIrving/SSDD_coco, with the land masks of Han-Ke/SL-SSDD
    SIRST     YimianDai/open-sirst-v2, which holds both versions

The peaks of all pictures of a set form one ranked list. A peak is right if it is inside a ship's
box, or within 3 pixels of a pixel of an infrared target. Each target counts once, so a second peak
on it is a false alarm. Average precision is the mean, over all targets, of the share of right peaks
in the list down to that target; a target that is never found counts as 0.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
from PIL import Image
from scipy import ndimage

import maxpool

from ..options import add_only, is_chosen
from ..tables import Table

TOP = 100  # peaks of each picture
NEAR = 3  # pixels
PRECISION = 0.9  # at which the table gives the least contrast, and the share of targets found
# These were chosen on the training parts.
SHIPS = {"smooth": 11, "min_distance": 30, "guard": 15, "background": 75}
HOT_SPOTS = {"smooth": 3, "min_distance": 4, "guard": 4, "background": 11}


class Picture(NamedTuple):
    cells: np.ndarray
    targets: list[np.ndarray]  # for each, the flat indices of the pixels that count as a hit


def grey(file):
    with Image.open(file) as image:
        return np.asarray(image.convert("L"))


def ssdd(folder, part, subset=""):
    """Yield the radar pictures of one part, with their land masked."""
    labels = folder / "SSDD_coco" / "annotations" / f"instances_sarship_{part}{subset}.json"
    labels = json.loads(labels.read_text())
    with ZipFile(folder / "SL-SSDD" / "SL-SSDD.zip") as masks:
        for image in labels["images"]:
            cells = grey(folder / "SSDD_coco" / part / image["file_name"])
            sea = grey(masks.open(f"SL-SSDD/{part}/{Path(image['file_name']).stem}.png"))
            indices = np.arange(cells.size).reshape(cells.shape)
            boxes = (
                ship["bbox"] for ship in labels["annotations"] if ship["image_id"] == image["id"]
            )
            targets = [
                indices[y : y + height, x : x + width].ravel() for x, y, width, height in boxes
            ]
            yield Picture(np.ma.MaskedArray(cells, sea < 128), targets)


def sirst(folder, part, version):
    """Yield the infrared pictures of one part. Training leaves out both versions' test parts."""
    folder = folder / "open-sirst-v2"

    def names(split):
        return set((folder / "splits" / f"{split}.txt").read_text().splitlines())

    training = names(f"trainval_{version}") - names("test_v1") - names("test_full")
    for name in sorted(training if part == "train" else names(f"test_{version}")):
        cells = grey(folder / "mixed" / f"{name}.png")
        with Image.open(folder / "annotations" / "masks" / f"{name}_pixels0.png") as image:
            mask = np.asarray(image.convert("L").resize(cells.shape[::-1], Image.NEAREST)) > 0
        numbers, count = ndimage.label(mask, np.ones((3, 3)))
        disc = np.hypot(*np.mgrid[-NEAR : NEAR + 1, -NEAR : NEAR + 1]) <= NEAR
        areas = (ndimage.binary_dilation(numbers == n, disc) for n in range(1, count + 1))
        yield Picture(cells, [np.flatnonzero(area) for area in areas])


def hits(indices, targets):
    """Mark the peaks, which come strongest first, that are the first to find a target."""
    is_hit = np.zeros(len(indices), bool)
    for target in targets:
        free = np.flatnonzero(np.isin(indices, target) & ~is_hit)
        is_hit[free[:1]] = True
    return is_hit


def precision_and_recall(pictures, recipe):
    """Return the scores of the joint list, and the precision and the recall down to each."""
    scores, are_hits = [], []
    for cells, targets in pictures:
        found = maxpool.local_peaks(cells, top=TOP, **recipe)
        heights = getattr(found, "smoothed", found.values)
        scores.append(getattr(found, "contrast", heights).astype(float))
        are_hits.append(hits(found.indices, targets))
    scores, are_hits = np.concatenate(scores), np.concatenate(are_hits)
    order = np.argsort(-scores)
    scores, right = scores[order], are_hits[order].cumsum()
    # Peaks of equal score can only be listed together.
    ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    total = sum(len(picture.targets) for picture in pictures)
    return scores[ends], right[ends] / (ends + 1), right[ends] / total


def add_arguments(parser):
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the clones are")
    explanation = "choose numbers on the training part, and report the test part (the default)"
    parser.add_argument("--part", choices=["train", "test"], default="test", help=explanation)
    add_only(parser)


def run(options):
    folder, part = options.folder, options.part
    radar, infrared = ["SSDD_coco", "SL-SSDD"], ["open-sirst-v2"]
    sets = {
        "SSDD": (radar, SHIPS, ssdd(folder, part)),
        "SIRST v1": (infrared, HOT_SPOTS, sirst(folder, part, "v1")),
        "SIRST v2": (infrared, HOT_SPOTS, sirst(folder, part, "full")),
    }
    if part == "test":
        sets["SSDD, offshore"] = radar, SHIPS, ssdd(folder, part, "_offshore")
        sets["SSDD, inshore"] = radar, SHIPS, ssdd(folder, part, "_inshore")
    table = Table(
        *("Set", "Pictures", "Targets", "By value", "Without `smooth`", "The recipe"),
        *(f"Least contrast for {PRECISION:.0%} right", "Targets found then"),
    )
    for name, (clones, recipe, pictures) in sets.items():
        if not is_chosen(name, options):
            continue
        if absent := [clone for clone in clones if not (folder / clone).is_dir()]:
            print(f"{name} is skipped: {folder} has no {absent[0]}", file=sys.stderr)
            continue
        pictures = list(pictures)
        simpler = [{"min_distance": recipe["min_distance"]}, recipe | {"smooth": 1}]
        curves = [precision_and_recall(pictures, each) for each in (*simpler, recipe)]
        averages = [
            f"{precision @ np.diff(recall, prepend=0):.3f}" for _, precision, recall in curves
        ]
        contrasts, precision, recall = curves[-1]
        good = np.flatnonzero(precision >= PRECISION)
        cut = (f"{contrasts[good[-1]]:.1f}", f"{recall[good[-1]]:.0%}") if len(good) else "––"
        targets = sum(len(picture.targets) for picture in pictures)
        table.row(name, len(pictures), targets, *averages, *cut)
