"""PyTorch learns a picture as a sum of soft ellipses. Saves an animation of the training.

The sum is one kernel, and `mc.torch_op` derives its gradient. Plain PyTorch would keep several tensors with an element
for each pair of a pixel and an ellipse.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from tqdm import trange

import manycore as mc

SAMPLE = Path(__file__).resolve().parents[2] / "docs" / "gallery" / "path_tracer.jpg"
LANES = 16  # the work-items that share an ellipse

# Of any float type. An ellipse is where `shape @ (pixel - centre)` is shorter than 1.
Centres, Shapes = mc.Array[None, (None, 2)], mc.Array[None, (None, 2, 2)]
Colours, Picture = mc.Array[None, (None, 3)], mc.Array[None, (None, None, 3)]


def box(centre, shape, picture):
    """The top, left, bottom and right of the pixels around an ellipse."""
    size = np.array(picture.shape[:2], picture.dtype)
    is_band = abs(np.linalg.det(shape)) < 1e-12  # and so has no end
    reach = size + abs(centre) if is_band else np.linalg.norm(np.linalg.inv(shape), axis=1)
    top, left = np.clip(centre - reach, 0, size).astype(np.int32)
    bottom, right = np.clip(centre + reach + 1, 0, size).astype(np.int32)
    return top, left, bottom, right


@mc.kernel(fastmath=True)
def paint(centres: Centres, shapes: Shapes, colours: Colours, picture: Picture):
    i, lane = mc.global_id(0), mc.global_id(1)
    centre, shape, colour = centres[i].copy(), shapes[i].copy(), colours[i].copy()
    top, left, bottom, right = box(centre, shape, picture)
    for y in range(top, bottom):
        for x in range(left + lane, right, LANES):
            place = shape @ (np.array((y, x), picture.dtype) - centre)
            inside = 1 - place @ place
            if inside > 0:
                for channel in range(3):
                    mc.atomic_add(picture, (y, x, channel), inside**3 * colour[channel])


def draw(centres, shapes, colours, height, width):
    picture = mc.zeros((height, width, 3), colours.dtype)
    paint(centres, shapes, colours, picture, grid=(len(centres), LANES))
    return picture


splat = mc.torch_op(draw)


def learn(target, count, steps):
    """Yields the picture at each step."""
    height, width, _ = target.shape
    spacing = math.sqrt(height * width / count)
    centres = torch.rand(count, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([height, width])
    shapes = torch.eye(2).repeat(count, 1, 1) / (1.5 * spacing)
    colours = 0.1 * target[centres[:, 0].long(), centres[:, 1].long()]
    rates = ((centres, 0.08 * spacing), (shapes, 0.03 / spacing), (colours, 0.006))
    optimiser = torch.optim.Adam(
        [{"params": tensor.requires_grad_(), "lr": rate} for tensor, rate in rates], betas=(0.9, 0.9)
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in (progress := trange(steps, desc=str(mc.current_device()), unit="step")):
        picture = splat(centres, shapes, colours, height, width)
        loss = torch.nn.functional.mse_loss(picture, target)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        progress.set_postfix(loss=loss.item(), refresh=False)
        yield picture.detach()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("photograph", nargs="?", default=SAMPLE, help="a picture file")
    parser.add_argument("--device", help="such as cpu, cuda or vulkan:0; the best one if left out")
    parser.add_argument("--size", type=int, default=320, help="the picture's longer side, in pixels")
    parser.add_argument("--ellipses", type=int, default=1200, help="how many")
    parser.add_argument("--steps", type=int, default=300, help="of training")
    parser.add_argument("--output", default="torch_splats.webp", help="a .webp, .gif or .png file")
    options = parser.parse_args(arguments)
    if min(options.size, options.ellipses, options.steps) < 1:
        parser.error("--size, --ellipses and --steps must be at least 1")
    if not options.output.endswith((".webp", ".gif", ".png")):
        parser.error("--output must end in .webp, .gif or .png")

    with Image.open(options.photograph) as file:
        photograph = ImageOps.contain(ImageOps.exif_transpose(file).convert("RGB"), (options.size, options.size))
    with mc.device(options.device or mc.current_device()):
        pictures = learn(torch.tensor(np.asarray(photograph)) / 255, options.ellipses, options.steps)
        frames = [Image.fromarray((255 * picture.clamp(0, 1)).round().byte().numpy()) for picture in pictures]
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=30, loop=0)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
