"""Collections for the report's tests, and a reader of its page."""

import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image

from tests.support import table

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    '"><script>alert(2)<\\script>',
    "=1+cmd|' calc'!A0",
    "@SUM(A1)",
    "{{ 7*7 }} &amp; ]]>",
    "$\\frac{1}{$",
    "_under",
    "\x1b[2Jred\x07",
    "\u202egnp.猫",
    "two\rlines\n",
]


class Page(HTMLParser):
    """A run's report: its source, its visible text, and the tags and attributes in it."""

    def __init__(self, out):
        super().__init__()
        self.source, self.tags, self.attributes, self.parts = (out / "report.html").read_text(), [], [], []
        self.feed(self.source)
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.parts.append(data)


def noise(count, side=16, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side), np.uint8)


def resaved(pixels, quality=75):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def archive(path, images, labels):
    np.savez(path, images=images, labels=labels)
    return path


def hostile_folder(root):
    """Classes and files with hostile names, among them duplicates with conflicting labels and a reject."""
    for number, label in enumerate(HOSTILE):
        (root / label).mkdir(parents=True)
        for name, pixels in zip(HOSTILE[:4], noise(4, seed=number % 9), strict=True):
            Image.fromarray(pixels).save(root / label / f"{name}.png")
    (root / HOSTILE[2] / f"{HOSTILE[0]}.jpg").write_bytes(b"<script>alert(3)</script>")
    return root


def listed_rows(out, name):
    """The row numbers in one of the lists, for a source whose ids come in the order of predictions.csv."""
    place = {row["id"]: number for number, row in enumerate(table(out / "predictions.csv"))}
    return [place[row["id"]] for row in table(out / f"{name}.csv")]
