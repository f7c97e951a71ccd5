"""A made-up data set, and the settings of a run that takes a second."""

import numpy as np
from PIL import Image, ImageDraw

SMALL = {"start": "scratch", "network": "resnet10t", "size": 128, "batch": 2, "epochs": 2}


def write_shapes(root, counts):
    """Discs, squares and wedges, in YOLO form."""
    random = np.random.default_rng(0)
    for split, count in counts.items():
        (root / split).mkdir(parents=True)
        for number in range(count):
            image = Image.fromarray(random.integers(90, size=(12, 12, 3), dtype=np.uint8)).resize(
                (192, 192)
            )
            (x, y), radius, kind = random.uniform(60, 132, 2), random.uniform(35, 55), number % 3
            pen, colour = ImageDraw.Draw(image), tuple(random.integers(140, 256, 3).tolist())
            box = (x - radius, y - radius, x + radius, y + radius)
            wedge = [(x, box[1]), box[2:], (box[0], box[3])]
            [pen.ellipse, pen.rectangle, pen.polygon][kind](
                wedge if kind == 2 else box, fill=colour
            )
            image.save(root / split / f"{number}.jpg")
            fields = np.array([x, y, 2 * radius, 2 * radius]) / 192
            (root / split / f"{number}.txt").write_text(f"{kind} {' '.join(map(str, fields))}\n")
    splits = "".join(f"{split}: {split}\n" for split in counts)
    (root / "data.yaml").write_text(f"names: [disc, square, wedge]\n{splits}")
    return root
