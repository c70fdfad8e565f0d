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

KERNEL softmax(IN2(float, x), OUT2(float, out)) {
    INDEX first = get_global_id(0) * x_cols;
    float top = x[first];
    for (INDEX j = 1; j < x_cols; j++)
        top = max(top, x[first + j]);
    float total = 0;
    for (INDEX j = 0; j < x_cols; j++) {
        float weight = exp(x[first + j] - top);
        out[first + j] = weight;
        total += weight;
    }
    for (INDEX j = 0; j < x_cols; j++)
        out[first + j] /= total;
}

KERNEL blur(IN2(uchar, image), OUT2(uchar, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    uint total = 0;
    #pragma unroll
    for (int dy = -2; dy <= 2; dy++) {
        global const uchar *line = image + (INDEX)clamp((int)row + dy, 0, image_rows - 1) * image_cols;
        #pragma unroll
        for (int dx = -2; dx <= 2; dx++)
            total += line[clamp((int)col + dx, 0, image_cols - 1)];
    }
    out[row * out_cols + col] = (total + 12) / 25;
}

KERNEL life(IN2(uchar, cells), OUT2(uchar, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    global const uchar *up = cells + (row == 0 ? cells_rows - 1 : row - 1) * cells_cols;
    global const uchar *here = cells + row * cells_cols;
    global const uchar *down = cells + (row == cells_rows - 1 ? 0 : row + 1) * cells_cols;
    INDEX left = col == 0 ? cells_cols - 1 : col - 1, right = col == cells_cols - 1 ? 0 : col + 1;
    uchar neighbours = up[left] + up[col] + up[right] + here[left] + here[right] + down[left] + down[col] + down[right];
    out[row * out_cols + col] = (neighbours == 3) | ((neighbours == 2) & (here[col] == 1));
}

KERNEL kmeans(IN2(float, points), IN2(float, centres), OUT1(int, out)) {
    INDEX i = get_global_id(0);
    int nearest = 0;
    float least = FLT_MAX;
    for (INDEX c = 0; c < centres_rows; c++) {
        float distance = 0;
        for (INDEX axis = 0; axis < points_cols; axis++) {
            float offset = points[i * points_cols + axis] - centres[c * centres_cols + axis];
            distance += offset * offset;
        }
        if (distance < least) {
            nearest = c;
            least = distance;
        }
    }
    out[i] = nearest;
}
