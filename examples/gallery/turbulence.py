"""Two-dimensional turbulence, by the pseudo-spectral method. Saves an animation of vortices that merge."""

import argparse

from PIL import Image
from tqdm import trange

import manycore as mc
import manycore.numpy as np  # in the kernels it stands for NumPy itself

# Lengths are in cells, and times in steps.
TOP_SPEED = 0.45
VISCOSITY = 0.006
EDDY_SIZE = 48
STEPS_PER_FRAME = 25
FADING = 0.985  # of a trail, in a step
WARM, COOL, NIGHT = (1.0, 0.42, 0.12), (0.1, 0.5, 1.0), (0.03, 0.03, 0.07)


def sample(velocity, place):
    """The velocity between the cells, whose edges wrap round."""
    _, height, width = velocity.shape
    corner = np.floor(place)
    (y, x), (down, right) = corner.astype(np.int32), place - corner
    top = velocity[:, y % height, x % width] * (1 - right) + velocity[:, y % height, (x + 1) % width] * right
    y = (y + 1) % height
    return top * (1 - down) + (velocity[:, y, x % width] * (1 - right) + velocity[:, y, (x + 1) % width] * right) * down


@mc.kernel(float32=True)
def drift(specks: mc.Array[np.float32, (None, 2)], velocity: mc.Array[np.float32, (2, None, None)], trails):
    place = specks[mc.global_id(0)]
    place += sample(velocity, place + sample(velocity, place) / 2)
    place %= np.array(trails.shape, np.float32)
    mc.atomic_max(trails, (int(place[0]) % trails.shape[0], int(place[1]) % trails.shape[1]), 1)


@mc.kernel(float32=True)
def paint(spin, trails, picture: mc.Array[np.uint8, (None, None, 3)]):
    y, x = mc.global_id(0), mc.global_id(1)
    glow = np.tanh(0.45 * abs(spin[y, x])) * np.array(WARM if spin[y, x] > 0 else COOL)
    picture[y, x] = 255 * np.minimum(glow + NIGHT + 0.5 * trails[y, x], 1)


class Flow:
    """Its state is the Fourier transform of the vorticity, so a derivative is a product."""

    def __init__(self, height=256, width=512, seed=0):
        self.shape = height, width
        ky = 2 * np.pi * np.fft.fftfreq(height, dtype=np.float32)[:, None]
        kx = 2 * np.pi * np.fft.rfftfreq(width, dtype=np.float32)
        ky, kx = np.broadcast_arrays(ky, kx)
        squares = ky**2 + kx**2
        self.kept = (abs(ky) < 2 * np.pi / 3) & (abs(kx) < 2 * np.pi / 3)  # finer waves would alias in a product
        self.to_slopes = 1j * np.stack([ky, kx])
        self.to_velocity = 1j * np.stack([-kx, ky]) * np.where(squares > 0, 1 / squares, 0)
        self.damping = VISCOSITY * squares

        random = np.random.default_rng(seed)
        noise = np.fft.rfft2(random.standard_normal(self.shape, np.float32))
        self.spectrum = noise * self.kept * squares * np.exp(-squares * (EDDY_SIZE / (2 * np.pi)) ** 2)
        self.spectrum *= TOP_SPEED / np.linalg.norm(self.velocity(self.spectrum), axis=0).max()
        self.specks = random.random((height * width // 150, 2), np.float32) * np.asarray(self.shape, np.float32)
        self.trails, self.picture = np.zeros(self.shape, np.float32), np.empty((height, width, 3), np.uint8)
        with mc.capture() as self.graph:
            self.step()

    def velocity(self, spectrum):
        return np.fft.irfft2(self.to_velocity * spectrum, self.shape)

    def change(self, spectrum):
        """The flow carries its vorticity, and viscosity spreads it."""
        carried = (self.velocity(spectrum) * np.fft.irfft2(self.to_slopes * spectrum, self.shape)).sum(axis=0)
        return -np.fft.rfft2(carried) * self.kept - self.damping * spectrum

    def step(self):
        """A Runge-Kutta step of three stages. All state changes in place, so that a graph can repeat it."""
        third = self.spectrum + self.change(self.spectrum) / 3
        half = self.spectrum + self.change(third) / 2
        self.spectrum += self.change(half)
        self.trails *= FADING
        drift(self.specks, self.velocity(half), self.trails, grid=len(self.specks))

    def frame(self):
        self.graph.replay(times=STEPS_PER_FRAME)
        spin = np.fft.irfft2(self.spectrum, self.shape)
        paint(spin / spin.std(), self.trails, self.picture, grid=self.shape)
        return self.picture.numpy()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--device", help="such as cpu, cuda or vulkan:0; the best one if left out")
    parser.add_argument("--width", type=int, default=512, help="in cells")
    parser.add_argument("--frames", type=int, default=120, help=f"of {STEPS_PER_FRAME} steps each")
    parser.add_argument("--output", default="turbulence.webp", help="a .webp, .gif or .png file")
    options = parser.parse_args(arguments)
    if options.width < 64 or options.frames < 1:
        parser.error("--width must be at least 64, and --frames at least 1")
    if not options.output.endswith((".webp", ".gif", ".png")):
        parser.error("--output must end in .webp, .gif or .png")

    with mc.device(options.device or mc.current_device()) as device:
        flow = Flow(options.width // 2, options.width)
        frames = [Image.fromarray(flow.frame()) for _ in trange(options.frames, desc=str(device), unit="frame")]
    frames[0].save(options.output, save_all=True, append_images=frames[1:], duration=40, loop=0)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
