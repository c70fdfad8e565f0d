"""The five programs for Taichi or Quadrants, as `ti`. Their tape allows no overwriting, so fields have a time axis."""

from benchmarks.gradients.problems import (
    CELLS,
    DAMPING,
    FLOOR,
    GRAVITY,
    LAMBDA,
    MPM_DT,
    MU,
    SPRING_DT,
    STATES,
    STIFFNESS,
    SWEEPS,
    WINDOW,
)


class Programs:
    def __init__(self, ti, threads):
        self.ti, self.threads = ti, threads

    def _start(self):
        """Drops the fields of the last program, whose gradients each tape would clear. Gives the library and a loss."""
        ti = self.ti
        ti.init(arch=ti.cpu, fast_math=True, offline_cache=False, log_level=ti.ERROR, cpu_max_num_threads=self.threads)
        return ti, self._field(())

    def _field(self, shape, *element, start=None, needs_grad=True):
        ti = self.ti
        make = (ti.field, ti.Vector.field, ti.Matrix.field)[len(element)]
        field = make(*element, dtype=ti.f32, shape=shape, needs_grad=needs_grad)
        if start is not None:
            field.from_numpy(start.copy())
        return field

    def _differentiated(self, forward, loss, tracked, sums=()):
        def both():
            for field in sums:
                field.fill(0)
            with self.ti.ad.Tape(loss):
                forward()
            return loss[None], [field.grad.to_numpy() for field in tracked]

        return both

    def smoke(self, first_wind, first_smoke, target, steps):
        (ti, loss), n = self._start(), len(target)
        gust = self._field((2, n, n), start=first_wind)
        start, goal = (self._field((n, n), start=each, needs_grad=False) for each in (first_smoke, target))
        wind, moved = self._field((steps + 1, n, n), 2), self._field((steps, n, n), 2)
        smoke, outflow = self._field((steps + 1, n, n)), self._field((steps, n, n))
        p = self._field((steps, SWEEPS + 1, n, n))

        @ti.kernel
        def begin():
            for y, x in ti.ndrange(n, n):
                wind[0, y, x] = [gust[0, y, x], gust[1, y, x]]
                smoke[0, y, x] = start[y, x]

        @ti.kernel
        def advect(old: ti.template(), new: ti.template(), t: int, ahead: int):
            for y, x in ti.ndrange(n, n):
                back = -wind[t + ahead, y, x]
                cells = ti.floor(back, int)
                top, left, a, b = (y + cells[0]) % n, (x + cells[1]) % n, back[0] - cells[0], back[1] - cells[1]
                upper = (1 - b) * old[t, top, left] + b * old[t, top, (left + 1) % n]
                lower = (1 - b) * old[t, (top + 1) % n, left] + b * old[t, (top + 1) % n, (left + 1) % n]
                new[t + ahead, y, x] = (1 - a) * upper + a * lower

        @ti.kernel
        def diverge(t: int):
            for y, x in ti.ndrange(n, n):
                outflow[t, y, x] = moved[t, (y + 1) % n, x][0] + moved[t, y, (x + 1) % n][1] - moved[t, y, x].sum()

        @ti.kernel
        def relax(t: int, k: int):
            for y, x in ti.ndrange(n, n):
                around = p[t, k, (y - 1) % n, x] + p[t, k, (y + 1) % n, x]
                around += p[t, k, y, (x - 1) % n] + p[t, k, y, (x + 1) % n]
                p[t, k + 1, y, x] = (around - outflow[t, y, x]) / 4

        @ti.kernel
        def push(t: int):
            for y, x in ti.ndrange(n, n):
                behind = ti.Vector([p[t, SWEEPS, (y - 1) % n, x], p[t, SWEEPS, y, (x - 1) % n]])
                wind[t + 1, y, x] = moved[t, y, x] - (p[t, SWEEPS, y, x] - behind)

        @ti.kernel
        def judge():
            for y, x in ti.ndrange(n, n):
                loss[None] += (smoke[steps, y, x] - goal[y, x]) ** 2 / n**2

        def forward():
            begin()
            for t in range(steps):
                advect(wind, moved, t, 0)
                diverge(t)
                for k in range(SWEEPS):
                    relax(t, k)
                push(t)
                advect(smoke, smoke, t, 1)
            judge()

        return self._differentiated(forward, loss, [gust])

    def springs(self, lengths, pairs, positions, target, steps):
        (ti, loss), n = self._start(), len(positions)
        rest, ends = self._field(len(lengths), start=lengths), ti.field(int, pairs.shape)
        ends.from_numpy(pairs)
        goal = self._field(n, 2, start=target, needs_grad=False)
        x = self._field((steps + 1, n), 2, start=positions[None].repeat(steps + 1, axis=0))
        v, kicks = self._field((steps + 1, n), 2), self._field((steps, n), 2)

        @ti.kernel
        def pull(t: int):
            for s in rest:
                gap = x[t, ends[s, 1]] - x[t, ends[s, 0]]
                kick = SPRING_DT * STIFFNESS * (1 - rest[s] / gap.norm()) * gap
                kicks[t, ends[s, 0]] += kick
                kicks[t, ends[s, 1]] -= kick

        @ti.kernel
        def drift(t: int):
            for i in range(n):
                velocity = DAMPING * (v[t, i] + kicks[t, i])
                v[t + 1, i] = velocity
                x[t + 1, i] = x[t, i] + SPRING_DT * velocity

        @ti.kernel
        def judge():
            for i in range(n):
                loss[None] += (x[steps, i] - goal[i]).norm_sqr() / (2 * n)

        def forward():
            for t in range(steps):
                pull(t)
                drift(t)
            judge()

        return self._differentiated(forward, loss, [rest], sums=[kicks])

    def mpm(self, velocities, positions, target, steps):
        (ti, loss), n = self._start(), len(positions)
        first, goal = self._field(n, 2, start=velocities), self._field(n, 2, start=target, needs_grad=False)
        x = self._field((steps + 1, n), 2, start=positions[None].repeat(steps + 1, axis=0))
        v, affine, strain = (self._field((steps + 1, n), *element) for element in ((2,), (2, 2), (2, 2)))
        grid, flow = self._field((steps, CELLS, CELLS), 3), self._field((steps, CELLS, CELLS), 2)

        @ti.func
        def stencil(position):
            corner = ti.cast(position * CELLS - 0.5, int)
            f = position * CELLS - corner
            return corner, f, ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])

        @ti.kernel
        def begin():
            for p in range(n):
                v[0, p] = first[p]
                strain[0, p] = ti.Matrix.identity(float, 2)

        @ti.kernel
        def to_grid(t: int):
            for p in range(n):
                corner, f, weights = stencil(x[t, p])
                eye = ti.Matrix.identity(float, 2)
                new = (eye + MPM_DT * affine[t, p]) @ strain[t, p]
                strain[t + 1, p] = new
                stress = MU * (new @ new.transpose() - eye) + LAMBDA * ti.log(new.determinant()) * eye
                spread = affine[t, p] - 4 * MPM_DT * CELLS**2 * stress
                for i, j in ti.static(ti.ndrange(3, 3)):
                    velocity = v[t, p] + spread @ (ti.Vector([i, j]) - f) / CELLS
                    share = weights[i, 0] * weights[j, 1] * ti.Vector([velocity[0], velocity[1], 1.0])
                    grid[t, corner[0] + i, corner[1] + j] += share

        @ti.kernel
        def on_grid(t: int):
            for i, j in ti.ndrange(CELLS, (FLOOR, CELLS)):
                cell = grid[t, i, j]
                flow[t, i, j] = ti.Vector([cell[0], cell[1]]) / (cell[2] + 1e-4) - ti.Vector([0, MPM_DT * GRAVITY])

        @ti.kernel
        def from_grid(t: int):
            for p in range(n):
                corner, f, weights = stencil(x[t, p])
                velocity, spread = ti.Vector.zero(float, 2), ti.Matrix.zero(float, 2, 2)
                for i, j in ti.static(ti.ndrange(3, 3)):
                    share = weights[i, 0] * weights[j, 1] * flow[t, corner[0] + i, corner[1] + j]
                    velocity += share
                    spread += 4 * CELLS * share.outer_product(ti.Vector([i, j]) - f)
                v[t + 1, p] = velocity
                affine[t + 1, p] = spread
                x[t + 1, p] = x[t, p] + MPM_DT * velocity

        @ti.kernel
        def judge():
            for p in range(n):
                loss[None] += (x[steps, p] - goal[p]).norm_sqr() / (2 * n)

        def forward():
            begin()
            for t in range(steps):
                to_grid(t)
                on_grid(t)
                from_grid(t)
            judge()

        return self._differentiated(forward, loss, [first], sums=[grid])

    def splats(self, *inputs):
        (ti, loss), (*ellipses, target) = self._start(), inputs
        count, (height, width, _) = len(ellipses[0]), target.shape
        centres, shapes, colours = tracked = [self._field(count, *each.shape[1:], start=each) for each in ellipses]
        picture, goal = self._field((height, width), 3), self._field((height, width), 3, start=target, needs_grad=False)

        @ti.kernel
        def paint():
            for i, row, column in ti.ndrange(count, WINDOW, WINDOW):
                pixel = ti.cast(centres[i], int) - WINDOW // 2 + 1 + ti.Vector([row, column])
                inside = 1 - (shapes[i] @ (pixel - centres[i])).norm_sqr()
                if inside > 0 and 0 <= pixel[0] < height and 0 <= pixel[1] < width:
                    picture[pixel] += inside**3 * colours[i]

        @ti.kernel
        def judge():
            for y, x in picture:
                loss[None] += (picture[y, x] - goal[y, x]).norm_sqr() / (3 * height * width)

        return self._differentiated(lambda: (paint(), judge()), loss, tracked, sums=[picture])

    def scan(self, *inputs):
        (ti, loss), (batches, time, channels) = self._start(), inputs[0].shape
        x, steps, a, b, c = tracked = [self._field(each.shape, start=each) for each in inputs]
        states, y = self._field((time + 1, batches, channels, STATES)), self._field(x.shape)

        @ti.kernel
        def advance(t: int):
            for batch, channel in ti.ndrange(batches, channels):
                step, total = steps[batch, t, channel], 0.0
                drive = step * x[batch, t, channel]
                for k in ti.static(range(STATES)):
                    state = ti.exp(step * a[channel, k]) * states[t, batch, channel, k] + drive * b[batch, t, k]
                    states[t + 1, batch, channel, k] = state
                    total += state * c[batch, t, k]
                y[batch, t, channel] = total

        @ti.kernel
        def judge():
            for at in ti.grouped(y):
                loss[None] += y[at] ** 2 / (batches * time * channels)

        def forward():
            for t in range(time):
                advance(t)
            judge()

        return self._differentiated(forward, loss, tracked)
