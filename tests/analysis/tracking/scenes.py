import numpy as np

SHAPE = (120, 160)
RED, BLUE = (230, 30, 30), (30, 30, 230)
BACKGROUND = np.kron(np.random.default_rng(0).integers(70, 140, (15, 20, 3)), np.ones((8, 8, 1)))


def render_boxes(*boxes):
    """A frame and its mask. Each box is x, y, width, height and colour; the last is in front."""
    frame, mask = BACKGROUND.astype(np.uint8), np.zeros(SHAPE, bool)
    for x, y, width, height, colour in boxes:
        top, bottom, left, right = (max(round(v), 0) for v in (y, y + height, x, x + width))
        frame[top:bottom, left:right], mask[top:bottom, left:right] = colour, True
    return frame, mask


def render_crossing(time):
    """Two boxes pass through each other at 2 s."""
    return render_boxes((10 + 30 * time, 40, 14, 30, RED), (130 - 30 * time, 44, 14, 30, BLUE))
