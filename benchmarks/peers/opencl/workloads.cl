KERNEL triad(float a, IN1(float, x), IN1(float, y), OUT1(float, out)) {
    INDEX i = get_global_id(0);
    out[i] = x[i] + a * y[i];
}

KERNEL mandelbrot(int limit, OUT2(int, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    float cx = (int)col * (3.0f / out_cols) - 2.0f;
    float cy = (int)row * (3.0f / out_rows) - 1.5f;
    float x = 0, y = 0;
    int n = 0;
    while (n < limit && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        n++;
    }
    out[row * out_cols + col] = n;
}

static float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * exp(-0.5f * d * d) * poly;
    return d > 0 ? 1.0f - tail : tail;
}

KERNEL black_scholes(float rate, float vol, IN1(float, spot), IN1(float, strike), IN1(float, years),
                     OUT1(float, out)) {
    INDEX i = get_global_id(0);
    float spread = vol * sqrt(years[i]);
    float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
    out[i] = spot[i] * normal_cdf(d1) - strike[i] * exp(-rate * years[i]) * normal_cdf(d1 - spread);
}

KERNEL nbody(IN1(float, x), IN1(float, y), IN1(float, z), IN1(float, mass), OUT2(float, out)) {
    INDEX i = get_global_id(0);
    float ax = 0, ay = 0, az = 0;
    for (INDEX j = 0; j < x_size; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        // Where the CPU lacks AVX-512, a relaxed rsqrt has too few bits to pass the check.
        float inverse = 1.0f / sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = mass[j] * inverse * inverse * inverse;
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    out[i] = ax;
    out[out_cols + i] = ay;
    out[2 * out_cols + i] = az;
}

KERNEL stencil(IN2(float, u), OUT2(float, out)) {
    INDEX i = get_global_id(1), j = get_global_id(0);
    if (0 < i && i < u_rows - 1 && 0 < j && j < u_cols - 1) {
        INDEX at = i * u_cols + j;
        out[at] = 0.2f * (u[at] + u[at - u_cols] + u[at + u_cols] + u[at - 1] + u[at + 1]);
    }
}

KERNEL matmul(IN2(float, a), IN2(float, b), OUT2(float, out)) {
    INDEX i = get_global_id(1), j = get_global_id(0);
    float total = 0;
    for (INDEX k = 0; k < a_cols; k++)
        total += a[i * a_cols + k] * b[k * b_cols + j];
    out[i * out_cols + j] = total;
}

GROUP_KERNEL(TILE, TILE) tiled_matmul(IN2(float, a), IN2(float, b), OUT2(float, out)) {
    INDEX i = get_global_id(1), j = get_global_id(0);
    INDEX row = get_local_id(1), col = get_local_id(0);
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    float total = 0;
    for (INDEX start = 0; start < a_cols; start += TILE) {
        a_tile[row][col] = a[i * a_cols + start + col];
        b_tile[row][col] = b[(start + row) * b_cols + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (INDEX k = 0; k < TILE; k++)
            total += a_tile[row][k] * b_tile[k][col];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i * out_cols + j] = total;
}

GROUP_KERNEL(BLOCK, 1) block_sum(IN1(float, x), OUT1(float, out)) {
    INDEX me = get_local_id(0);
    local float partial[BLOCK];
    partial[me] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (INDEX reach = BLOCK / 2; reach > 0; reach /= 2) {
        if (me < reach)
            partial[me] += partial[me + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (me == 0)
        out[get_group_id(0)] = partial[0];
}

// The same tree with no store under a condition. Before AVX-512, AMD's masked stores are slow enough to repay
// the second barrier.
GROUP_KERNEL(BLOCK, 1) block_sum_unmasked(IN1(float, x), OUT1(float, out)) {
    INDEX me = get_local_id(0);
    local float partial[BLOCK];
    float total = x[get_global_id(0)];
    #pragma unroll
    for (INDEX reach = BLOCK / 2; reach > 0; reach /= 2) {
        partial[me] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < reach)
            total += partial[me + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (me == 0)
        out[get_group_id(0)] = total;
}
