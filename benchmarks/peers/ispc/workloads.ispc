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
