KERNEL(triad, uniform float a, IN1(float, x), IN1(float, y), OUT1(float, out)) {
    foreach (i = start ... stop)
        out[i] = x[i] + a * y[i];
}

KERNEL(mandelbrot, uniform int limit, OUT2(int, out)) {
    for (uniform int row = start; row < stop; row++) {
        uniform float cy = row * (3.0f / out_rows) - 1.5f;
        foreach (col = 0 ... out_cols) {
            float cx = col * (3.0f / out_cols) - 2.0f;
            float x = 0, y = 0;
            int n = 0;
            while (and(n < limit, x * x + y * y <= 4.0f)) {
                // Lanes that have left never read these again, so they need no blend.
                unmasked {
                    float next = x * x - y * y + cx;
                    y = 2.0f * x * y + cy;
                    x = next;
                }
                n++;
            }
            out[row * out_cols + col] = n;
        }
    }
}

static inline float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * abs(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * exp(-0.5f * d * d) * poly;
    return select(d > 0, 1.0f - tail, tail);
}

KERNEL(black_scholes, uniform float rate, uniform float vol, IN1(float, spot), IN1(float, strike), IN1(float, years),
       OUT1(float, out)) {
    foreach (i = start ... stop) {
        float spread = vol * sqrt(years[i]);
        float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
        out[i] = spot[i] * normal_cdf(d1) - strike[i] * exp(-rate * years[i]) * normal_cdf(d1 - spread);
    }
}

KERNEL(nbody, IN1(float, x), IN1(float, y), IN1(float, z), IN1(float, mass), OUT2(float, out)) {
    foreach (i = start ... stop) {
        float xi = x[i], yi = y[i], zi = z[i];
        float ax = 0, ay = 0, az = 0;
        for (uniform int j = 0; j < x_size; j++) {
            float dx = x[j] - xi, dy = y[j] - yi, dz = z[j] - zi;
            float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = mass[j] * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        out[i] = ax;
        out[out_cols + i] = ay;
        out[2 * out_cols + i] = az;
    }
}

KERNEL(stencil, IN2(float, u), OUT2(float, out)) {
    for (uniform int i = max(start, 1); i < min(stop, u_rows - 1); i++) {
        foreach (j = 1 ... u_cols - 1) {
            int at = i * u_cols + j;
            out[at] = 0.2f * (u[at] + u[at - u_cols] + u[at + u_cols] + u[at - 1] + u[at + 1]);
        }
    }
}

KERNEL(matmul, IN2(float, a), IN2(float, b), OUT2(float, out)) {
    for (uniform int i = start; i < stop; i++) {
        foreach (j = 0 ... out_cols) {
            float total = 0;
            const uniform float *uniform a_row = a + i * a_cols, *uniform b_row = b;
            for (uniform int64 k = 0; k < a_cols; k++, b_row += b_cols)
                total += a_row[k] * b_row[j];
            out[i * out_cols + j] = total;
        }
    }
}

// The lanes run along the row, as they would in any ISPC program: a row for each lane would gather.
KERNEL(softmax, IN2(float, x), OUT2(float, out)) {
    for (uniform int row = start; row < stop; row++) {
        uniform int first = row * x_cols;
        float tops = x[first];
        foreach (j = 0 ... x_cols)
            tops = max(tops, x[first + j]);
        uniform float top = reduce_max(tops);
        float totals = 0;
        foreach (j = 0 ... x_cols) {
            float weight = exp(x[first + j] - top);
            out[first + j] = weight;
            totals += weight;
        }
        uniform float scale = 1.0f / reduce_add(totals);
        foreach (j = 0 ... x_cols)
            out[first + j] *= scale;
    }
}

KERNEL(blur, IN2(uint8, image), OUT2(uint8, out)) {
    for (uniform int row = start; row < stop; row++) {
        foreach (col = 0 ... out_cols) {
            uint32 total = 0;
            #pragma unroll
            for (uniform int dy = -2; dy <= 2; dy++) {
                const uniform uint8 *uniform line = image + clamp(row + dy, 0, image_rows - 1) * image_cols;
                total += (uint32)line[max(col - 2, 0)] + line[max(col - 1, 0)] + line[col];
                total += (uint32)line[min(col + 1, image_cols - 1)] + line[min(col + 2, image_cols - 1)];
            }
            out[row * out_cols + col] = (total + 12) / 25;
        }
    }
}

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

KERNEL(kmeans, IN2(float, points), IN2(float, centres), OUT1(int, out)) {
    foreach (i = start ... stop) {
        int nearest = 0;
        float least = 3e38f;
        for (uniform int c = 0; c < centres_rows; c++) {
            float distance = 0;
            for (uniform int axis = 0; axis < points_cols; axis++) {
                float offset = points[i * points_cols + axis] - centres[c * centres_cols + axis];
                distance += offset * offset;
            }
            nearest = select(distance < least, c, nearest);
            least = min(distance, least);
        }
        out[i] = nearest;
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

KERNEL(fir_filter, IN1(float, signal), IN1(float, taps), OUT1(float, out)) {
    foreach (i = start ... stop) {
        float total = 0;
        for (uniform int k = 0; k < taps_size; k++)
            total += taps[k] * signal[i + k];
        out[i] = total;
    }
}

KERNEL(rotate_image, uniform float cosine, uniform float sine, IN2(float, image), OUT2(float, out)) {
    for (uniform int row = start; row < stop; row++) {
        foreach (col = 0 ... out_cols) {
            float dy = row - 0.5f * image_rows, dx = col - 0.5f * image_cols;
            float y = cosine * dy - sine * dx + 0.5f * image_rows;
            float x = sine * dy + cosine * dx + 0.5f * image_cols;
            float value = 0;
            cif (and(and(0 <= y, y < image_rows - 1), and(0 <= x, x < image_cols - 1))) {
                int top = y, left = x;
                int at = top * image_cols + left;
                float down = y - top, across = x - left;
                float upper = image[at] * (1 - across) + image[at + 1] * across;
                float lower = image[at + image_cols] * (1 - across) + image[at + image_cols + 1] * across;
                value = upper * (1 - down) + lower * down;
            }
            out[row * out_cols + col] = value;
        }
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
