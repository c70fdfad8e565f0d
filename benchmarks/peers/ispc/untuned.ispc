#define CUTOFF 2.5f
#define RUN 32

// The gang shares one atom's list, which it reads with plain loads.
KERNEL(lennard_jones, uniform float box, IN2(float, position), IN1(int, counts), IN2(int, neighbours),
       OUT2(float, out)) {
    uniform float per_box = 1 / box;
    for (uniform int i = start; i < stop; i++) {
        uniform float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
        float fx = 0, fy = 0, fz = 0;
        foreach (k = 0 ... counts[i]) {
            int j = 3 * neighbours[i * neighbours_cols + k];
            float dx = x - position[j], dy = y - position[j + 1], dz = z - position[j + 2];
            dx -= box * round(dx * per_box);
            dy -= box * round(dy * per_box);
            dz -= box * round(dz * per_box);
            float squared = dx * dx + dy * dy + dz * dz;
            float inverse = 1 / squared;
            float sixth = inverse * inverse * inverse;
            float push = select(squared < CUTOFF * CUTOFF, 48 * sixth * (sixth - 0.5f) * inverse, 0.0f);
            fx += push * dx;
            fy += push * dy;
            fz += push * dz;
        }
        out[3 * i] = reduce_add(fx);
        out[3 * i + 1] = reduce_add(fy);
        out[3 * i + 2] = reduce_add(fz);
    }
}

KERNEL(kepler_orbits, IN1(float, mean_anomaly), IN1(float, eccentricity), OUT2(float, out)) {
    foreach (i = start ... stop) {
        float mean = mean_anomaly[i], e = eccentricity[i];
        float angle = mean + e * sin(mean), sine, cosine;
        for (uniform int tries = 0; tries < 20; tries++) {
            sincos(angle, &sine, &cosine);
            float step = (angle - e * sine - mean) / (1 - e * cosine);
            angle -= step;
            if (all(abs(step) < 1e-4f))
                break;
        }
        sincos(angle, &sine, &cosine);
        out[i] = cosine - e;
        out[out_cols + i] = sqrt(1 - e * e) * sine;
    }
}

static inline uint8 middle(uint8 a, uint8 b, uint8 c) {
    return max(min(a, b), min(max(a, b), c));
}

KERNEL(median_filter, IN2(uint8, image), OUT2(uint8, out)) {
    for (uniform int row = start; row < stop; row++) {
        foreach (col = 0 ... out_cols) {
            uint8 low[3], mid[3], high[3];
            #pragma unroll
            for (uniform int k = 0; k < 3; k++) {
                const uniform uint8 *uniform line = image + (row + k) * image_cols;
                uint8 a = line[col], b = line[col + 1], c = line[col + 2];
                low[k] = min(min(a, b), c);
                mid[k] = middle(a, b, c);
                high[k] = max(max(a, b), c);
            }
            uint8 least = max(max(low[0], low[1]), low[2]), most = min(min(high[0], high[1]), high[2]);
            out[row * out_cols + col] = middle(least, middle(mid[0], mid[1], mid[2]), most);
        }
    }
}

KERNEL(back_projection, IN1(float, cosine), IN1(float, sine), IN2(float, sinogram), OUT2(float, out)) {
    for (uniform int row = start; row < stop; row++) {
        uniform float y = row - 0.5f * out_rows;
        foreach (col = 0 ... out_cols) {
            float x = col - 0.5f * out_cols, total = 0;
            for (uniform int view = 0; view < sinogram_rows; view++) {
                const uniform float *uniform line = sinogram + view * sinogram_cols;
                float place = x * cosine[view] + (y * sine[view] + 0.5f * sinogram_cols);
                int left = (int)place;
                float near = line[left];
                total += near + (place - left) * (line[left + 1] - near);
            }
            out[row * out_cols + col] = total * (PI / sinogram_rows);
        }
    }
}

static inline float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}

static inline float squash(float x) {
    return 2 * sigmoid(2 * x) - 1;
}

KERNEL(lstm_cell, IN3(float, gates), IN2(float, bias), IN2(float, cell), OUT3(float, out)) {
    uniform int units = cell_cols;
    for (uniform int sample = start; sample < stop; sample++) {
        const uniform float *uniform mine = gates + 4 * sample * units;
        foreach (unit = 0 ... units) {
            float admit = sigmoid(mine[unit] + bias[unit]);
            float keep = sigmoid(mine[units + unit] + bias[units + unit]);
            float candidate = squash(mine[2 * units + unit] + bias[2 * units + unit]);
            float emit = sigmoid(mine[3 * units + unit] + bias[3 * units + unit]);
            float state = keep * cell[sample * units + unit] + admit * candidate;
            out[sample * units + unit] = state;
            out[(out_rows + sample) * units + unit] = emit * squash(state);
        }
    }
}

// The gang shares one row.
KERNEL(quantised_linear, IN2(int8, weights), IN2(float, scales), IN1(float, x), OUT1(float, out)) {
    for (uniform int row = start; row < stop; row++) {
        const uniform int8 *uniform line = weights + row * weights_cols;
        float total = 0;
        for (uniform int run = 0; run < scales_cols; run++) {
            float part = 0;
            #pragma unroll
            for (uniform int k = 0; k < RUN; k += programCount)
                if (programIndex < RUN)
                    part += (int)line[run * RUN + k + programIndex] * x[run * RUN + k + programIndex];
            total += scales[row * scales_cols + run] * part;
        }
        out[row] = reduce_add(total);
    }
}
