"""The backward kernel of the gallery's splatting, derived and written by hand."""

import numpy as np

import manycore as mc
from examples.gallery.torch_splats import LANES, Centres, Colours, Picture, Shapes, box


@mc.kernel(fastmath=True)
def backward(
    centres: Centres,
    shapes: Shapes,
    colours: Colours,
    d_picture: Picture,
    d_centres: Centres,
    d_shapes: Shapes,
    d_colours: Colours,
):
    """A group sums over the box around one ellipse."""
    i, real = mc.global_id(0), d_picture.dtype
    centre, shape, colour = centres[i].copy(), shapes[i].copy(), colours[i].copy()
    top, left, bottom, right = box(centre, shape, d_picture)
    d_centre, d_shape, d_colour = np.zeros(2, real), np.zeros((2, 2), real), np.zeros(3, real)
    for y in range(top, bottom):
        for x in range(left + mc.local_id(1), right, LANES):
            offset, d_pixel = np.array((y, x), real) - centre, d_picture[y, x]
            place = shape @ offset
            inside = max(1 - place @ place, 0)
            d_place = -6 * inside**2 * (d_pixel @ colour) * place
            d_centre -= shape.T @ d_place
            d_shape += np.outer(d_place, offset)
            d_colour += inside**3 * d_pixel
    d_centres[i], d_shapes[i], d_colours[i] = mc.group_sum(d_centre), mc.group_sum(d_shape), mc.group_sum(d_colour)


def pullback(centres, shapes, colours, d_picture):
    gradients = [mc.empty_like(array) for array in (centres, shapes, colours)]
    backward(centres, shapes, colours, d_picture, *gradients, grid=(len(centres), LANES), group=(1, LANES))
    return gradients
