"""The parts of the programs that PyTorch and JAX spell alike. `lib` is `torch` or `jax.numpy`."""

from benchmarks.gradients.problems import (
    CELLS,
    DAMPING,
    FLOOR,
    GRAVITY,
    LAMBDA,
    MPM_DT,
    MU,
    SPRING_DT,
    STIFFNESS,
    SWEEPS,
    WINDOW,
)


class Steps:
    """`whole` converts to integers, and `summed(size, index, values)` adds rows into zeros."""

    def __init__(self, lib, whole, summed):
        self.lib, self.whole, self.summed = lib, whole, summed

    def advect(self, wind, fields):
        lib, n = self.lib, wind.shape[1]
        cells = lib.floor(-wind)
        (a, b), places = -wind - cells, lib.arange(n)
        top, left = (places[:, None] + self.whole(cells[0])) % n, (places + self.whole(cells[1])) % n
        bottom, right = (top + 1) % n, (left + 1) % n
        upper = (1 - b) * fields[..., top, left] + b * fields[..., top, right]
        lower = (1 - b) * fields[..., bottom, left] + b * fields[..., bottom, right]
        return (1 - a) * upper + a * lower

    def smoke(self, wind, smoke):
        roll, wind = self.lib.roll, self.advect(wind, wind)
        outflow = roll(wind[0], -1, 0) - wind[0] + roll(wind[1], -1, 1) - wind[1]
        p = self.lib.zeros_like(smoke)
        for _ in range(SWEEPS):
            p = (roll(p, 1, 0) + roll(p, -1, 0) + roll(p, 1, 1) + roll(p, -1, 1) - outflow) / 4
        wind = wind - self.lib.stack([p - roll(p, 1, 0), p - roll(p, 1, 1)])
        return wind, self.advect(wind, smoke)

    def springs(self, x, v, rest, a, b):
        gap = x[b] - x[a]
        kick = (SPRING_DT * STIFFNESS * (1 - rest / self.lib.sqrt((gap * gap).sum(1))))[:, None] * gap
        v = DAMPING * (v + self.summed(len(x), a, kick) - self.summed(len(x), b, kick))
        return x + SPRING_DT * v, v

    def mpm(self, x, v, affine, strain):
        """Products of such small matrices are faster as sums."""
        lib, eye = self.lib, self.lib.eye(2)
        corner = self.whole(x * CELLS - 0.5)
        f, nine = x * CELLS - corner, lib.arange(9)
        weights = lib.stack([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2], 1)
        weight = (weights[:, :, None, 0] * weights[:, None, :, 1]).reshape(-1, 9, 1)
        gaps = lib.stack([nine // 3, nine % 3], 1) - f[:, None]
        index = ((corner[:, :1] + nine // 3) * CELLS + corner[:, 1:] + nine % 3).reshape(-1)
        strain = ((eye + MPM_DT * affine)[..., None] * strain[:, None]).sum(2)
        volume = strain[:, 0, 0] * strain[:, 1, 1] - strain[:, 0, 1] * strain[:, 1, 0]
        stress = (
            MU * ((strain[:, :, None] * strain[:, None]).sum(3) - eye) + LAMBDA * lib.log(volume)[:, None, None] * eye
        )
        spread = affine - 4 * MPM_DT * CELLS**2 * stress
        momentum = weight * (v[:, None] + (spread[:, None] * gaps[:, :, None]).sum(3) / CELLS)
        grid = self.summed(CELLS**2, index, lib.concatenate([momentum, weight], 2).reshape(-1, 3))
        velocity = grid[:, :2] / (grid[:, 2:] + 1e-4) - MPM_DT * GRAVITY * eye[1]
        velocity = velocity * (lib.arange(CELLS**2) % CELLS >= FLOOR)[:, None]
        shares = weight * velocity[index].reshape(-1, 9, 2)
        v = shares.sum(1)
        return x + MPM_DT * v, v, 4 * CELLS * (shares[..., None] * gaps[:, :, None]).sum(1), strain

    def splats_error(self, centres, shapes, colours, target):
        lib, (height, width, _) = self.lib, target.shape
        corner = self.whole(centres)[:, :, None, None] - WINDOW // 2 + 1
        y, x = corner[:, 0] + lib.arange(WINDOW)[:, None], corner[:, 1] + lib.arange(WINDOW)
        dy, dx, s = y - centres[:, 0, None, None], x - centres[:, 1, None, None], shapes[..., None, None]
        inside = 1 - (s[:, 0, 0] * dy + s[:, 0, 1] * dx) ** 2 - (s[:, 1, 0] * dy + s[:, 1, 1] * dx) ** 2
        is_seen = (inside > 0) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        paint = lib.where(is_seen, inside**3, 0)[..., None] * colours[:, None, None]
        picture = self.summed(height * width, lib.where(is_seen, y * width + x, 0).reshape(-1), paint.reshape(-1, 3))
        return ((picture.reshape(target.shape) - target) ** 2).mean()

    def scan(self, state, a, x, step, b, c):
        state = self.lib.exp(step[..., None] * a) * state + (step * x)[..., None] * b[:, None]
        return state, (state * c[:, None]).sum(2)
