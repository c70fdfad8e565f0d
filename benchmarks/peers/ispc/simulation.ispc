KERNEL(life, IN2(uint8, cells), OUT2(uint8, out)) {
    for (uniform int row = start; row < stop; row++) {
        const uniform uint8 *uniform up = cells + (row + cells_rows - 1) % cells_rows * cells_cols;
        const uniform uint8 *uniform here = cells + row * cells_cols;
        const uniform uint8 *uniform down = cells + (row + 1) % cells_rows * cells_cols;
        foreach (col = 0 ... out_cols) {
            int left = select(col == 0, cells_cols - 1, col - 1), right = select(col == cells_cols - 1, 0, col + 1);
            uint8 neighbours = up[left] + up[col] + up[right] + here[left] + here[right];
            neighbours += down[left] + down[col] + down[right];
            out[row * out_cols + col] = or(neighbours == 3, and(neighbours == 2, here[col] == 1)) ? 1 : 0;
        }
    }
}

KERNEL(sparse_matvec, IN1(int, starts), IN1(int, columns), IN1(float, values), IN1(float, x), OUT1(float, out)) {
    for (uniform int row = start; row < stop; row++) {
        float totals = 0;
        foreach (k = starts[row] ... starts[row + 1])
            totals += values[k] * x[columns[k]];
        out[row] = reduce_add(totals);
    }
}

KERNEL(haversine, IN1(float, lat1), IN1(float, lon1), IN1(float, lat2), IN1(float, lon2), OUT1(float, out)) {
    foreach (i = start ... stop) {
        float north = sin(0.5f * (lat2[i] - lat1[i]));
        float east = sin(0.5f * (lon2[i] - lon1[i]));
        float chord = north * north + cos(lat1[i]) * cos(lat2[i]) * east * east;
        out[i] = 12742.0f * asin(sqrt(chord));
    }
}

KERNEL(random_walk, uniform int steps, IN1(uint32, seeds), OUT1(int, out)) {
    foreach (i = start ... stop) {
        uint32 state = seeds[i];
        int position = 0, furthest = 0;
        for (uniform int taken = 0; taken < steps; taken++) {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            position += select((state & 1) != 0, 1, -1);
            furthest = max(furthest, abs(position));
        }
        out[i] = furthest;
    }
}

static const uniform int EAST[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const uniform int NORTH[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const uniform float SHARES[9] = {
    4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36,
};

KERNEL(lattice_boltzmann, uniform float omega, IN3(float, f), OUT3(float, out)) {
    for (uniform int row = start + 1; row <= stop; row++) {
        foreach (col = 1 ... f_cols - 1) {
            float arriving[9], density = 0, ux = 0, uy = 0;
            #pragma unroll
            for (uniform int k = 0; k < 9; k++) {
                arriving[k] = f[(k * f_rows + row - NORTH[k]) * f_cols - EAST[k] + col];
                density += arriving[k];
                ux += arriving[k] * EAST[k];
                uy += arriving[k] * NORTH[k];
            }
            ux /= density;
            uy /= density;
            #pragma unroll
            for (uniform int k = 0; k < 9; k++) {
                float along = 3 * (EAST[k] * ux + NORTH[k] * uy);
                float settled = SHARES[k] * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
                out[(k * out_rows + row) * out_cols + col] = arriving[k] + omega * (settled - arriving[k]);
            }
        }
    }
}

static inline float<2> growth(float<2> state, float births) {
    float<2> slope = {state.x * (births - 0.4f * state.y), state.y * (0.1f * state.x - 0.4f)};
    return slope;
}

KERNEL(runge_kutta, uniform int steps, uniform float dt, IN1(float, births), IN2(float, initial), OUT2(float, out)) {
    foreach (i = start ... stop) {
        float<2> state = {initial[i], initial[initial_cols + i]};
        float rate = births[i];
        for (uniform int taken = 0; taken < steps; taken++) {
            float<2> k1 = growth(state, rate);
            float<2> k2 = growth(state + 0.5f * dt * k1, rate);
            float<2> k3 = growth(state + 0.5f * dt * k2, rate);
            float<2> k4 = growth(state + dt * k3, rate);
            state = state + dt / 6 * (k1 + 2.0f * k2 + 2.0f * k3 + k4);
        }
        out[i] = state.x;
        out[out_cols + i] = state.y;
    }
}
