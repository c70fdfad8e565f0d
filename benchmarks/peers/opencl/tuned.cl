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

KERNEL sparse_matvec(IN1(int, starts), IN1(int, columns), IN1(float, values), IN1(float, x), OUT1(float, out)) {
    INDEX row = get_global_id(0);
    float total = 0;
    for (INDEX k = starts[row]; k < starts[row + 1]; k++)
        total += values[k] * x[columns[k]];
    out[row] = total;
}

KERNEL fir_filter(IN1(float, signal), IN1(float, taps), OUT1(float, out)) {
    INDEX i = get_global_id(0);
    float total = 0;
    for (INDEX k = 0; k < taps_size; k++)
        total += taps[k] * signal[i + k];
    out[i] = total;
}

KERNEL rotate_image(float cosine, float sine, IN2(float, image), OUT2(float, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    float dy = (int)row - 0.5f * image_rows, dx = (int)col - 0.5f * image_cols;
    float y = cosine * dy - sine * dx + 0.5f * image_rows;
    float x = sine * dy + cosine * dx + 0.5f * image_cols;
    float value = 0;
    if (0 <= y && y < image_rows - 1 && 0 <= x && x < image_cols - 1) {
        int top = y, left = x, at = top * image_cols + left;
        float down = y - top, across = x - left;
        float upper = image[at] * (1 - across) + image[at + 1] * across;
        float lower = image[at + image_cols] * (1 - across) + image[at + image_cols + 1] * across;
        value = upper * (1 - down) + lower * down;
    }
    out[row * out_cols + col] = value;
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

GROUP_KERNEL(BLOCK, 1) block_scan(IN1(float, x), OUT1(float, out)) {
    INDEX me = get_local_id(0);
    local float sums[BLOCK];
    float total = x[get_global_id(0)];
    for (INDEX reach = 1; reach < BLOCK; reach *= 2) {
        sums[me] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me >= reach)
            total += sums[me - reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = total;
}

GROUP_KERNEL(TILE, TILE) tiled_transpose(IN2(float, a), OUT2(float, out)) {
    INDEX row = get_local_id(1), col = get_local_id(0);
    local float tile[TILE][TILE + 1];
    tile[row][col] = a[get_global_id(1) * a_cols + get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(get_group_id(0) * TILE + row) * out_cols + get_group_id(1) * TILE + col] = tile[col][row];
}

GROUP_KERNEL(BLOCK, 1) bitonic_sort(IN1(float, x), OUT1(float, out)) {
    INDEX me = get_local_id(0);
    local float keys[BLOCK];
    float mine = x[get_global_id(0)];
    for (INDEX run = 2; run <= BLOCK; run *= 2) {
        for (INDEX gap = run / 2; gap > 0; gap /= 2) {
            keys[me] = mine;
            barrier(CLK_LOCAL_MEM_FENCE);
            float other = keys[me ^ gap];
            bool keeps_smaller = ((me & run) == 0) == ((me & gap) == 0);
            mine = keeps_smaller ? min(mine, other) : max(mine, other);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    out[get_global_id(0)] = mine;
}
