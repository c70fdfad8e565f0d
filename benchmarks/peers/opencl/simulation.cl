KERNEL life(IN2(uchar, cells), OUT2(uchar, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    global const uchar *up = cells + (row == 0 ? cells_rows - 1 : row - 1) * cells_cols;
    global const uchar *here = cells + row * cells_cols;
    global const uchar *down = cells + (row == cells_rows - 1 ? 0 : row + 1) * cells_cols;
    INDEX left = col == 0 ? cells_cols - 1 : col - 1, right = col == cells_cols - 1 ? 0 : col + 1;
    uchar neighbours = up[left] + up[col] + up[right] + here[left] + here[right] + down[left] + down[col] + down[right];
    out[row * out_cols + col] = (neighbours == 3) | ((neighbours == 2) & (here[col] == 1));
}

KERNEL sparse_matvec(IN1(int, starts), IN1(int, columns), IN1(float, values), IN1(float, x), OUT1(float, out)) {
    INDEX row = get_global_id(0);
    float total = 0;
    for (INDEX k = starts[row]; k < starts[row + 1]; k++)
        total += values[k] * x[columns[k]];
    out[row] = total;
}

KERNEL haversine(IN1(float, lat1), IN1(float, lon1), IN1(float, lat2), IN1(float, lon2), OUT1(float, out)) {
    INDEX i = get_global_id(0);
    float north = sin(0.5f * (lat2[i] - lat1[i]));
    float east = sin(0.5f * (lon2[i] - lon1[i]));
    float chord = north * north + cos(lat1[i]) * cos(lat2[i]) * east * east;
    out[i] = 12742.0f * asin(sqrt(chord));
}

KERNEL random_walk(int steps, IN1(uint, seeds), OUT1(int, out)) {
    INDEX i = get_global_id(0);
    uint state = seeds[i];
    int position = 0, furthest = 0;
    for (int taken = 0; taken < steps; taken++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        position += state & 1 ? 1 : -1;
        furthest = max(furthest, (int)abs(position));
    }
    out[i] = furthest;
}

constant int EAST[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
constant int NORTH[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
constant float SHARES[9] = {4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

KERNEL lattice_boltzmann(float omega, IN3(float, f), OUT3(float, out)) {
    INDEX row = get_global_id(1) + 1, col = get_global_id(0) + 1;
    float arriving[9], density = 0, ux = 0, uy = 0;
    #pragma unroll
    for (int k = 0; k < 9; k++) {
        arriving[k] = f[(k * f_rows + row - NORTH[k]) * f_cols + col - EAST[k]];
        density += arriving[k];
        ux += arriving[k] * EAST[k];
        uy += arriving[k] * NORTH[k];
    }
    ux /= density;
    uy /= density;
    #pragma unroll
    for (int k = 0; k < 9; k++) {
        float along = 3 * (EAST[k] * ux + NORTH[k] * uy);
        float settled = SHARES[k] * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
        out[(k * out_rows + row) * out_cols + col] = arriving[k] + omega * (settled - arriving[k]);
    }
}

// Scalars rather than float2 and float3 in the next two, which leaves the vectors to the work-items.
#define PREY(x, y) ((x) * (rate - 0.4f * (y)))
#define HUNTERS(x, y) ((y) * (0.1f * (x) - 0.4f))

KERNEL runge_kutta(int steps, float dt, IN1(float, births), IN2(float, initial), OUT2(float, out)) {
    INDEX i = get_global_id(0);
    float x = initial[i], y = initial[initial_cols + i], rate = births[i], h = 0.5f * dt, sixth = dt / 6;
    for (int taken = 0; taken < steps; taken++) {
        float x1 = PREY(x, y), y1 = HUNTERS(x, y);
        float x2 = PREY(x + h * x1, y + h * y1), y2 = HUNTERS(x + h * x1, y + h * y1);
        float x3 = PREY(x + h * x2, y + h * y2), y3 = HUNTERS(x + h * x2, y + h * y2);
        float x4 = PREY(x + dt * x3, y + dt * y3), y4 = HUNTERS(x + dt * x3, y + dt * y3);
        x += sixth * (x1 + 2 * x2 + 2 * x3 + x4);
        y += sixth * (y1 + 2 * y2 + 2 * y3 + y4);
    }
    out[i] = x;
    out[out_cols + i] = y;
}
