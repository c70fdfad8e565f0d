#define SHAPE3(name) int name##_planes, int name##_rows, int name##_cols
#define IN3(type, name) global const type *restrict name, SHAPE3(name)
#define IN4(type, name) global const type *restrict name, int name##_blocks, SHAPE3(name)
#define OUT3(type, name) global type *restrict name, SHAPE3(name)

#define PATCH 64
#define POINTS (2 * BLOCK)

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

static float distance_to(global const float *sphere, float ox, float oy, float oz, float dx, float dy, float dz) {
    float x = sphere[0] - ox, y = sphere[1] - oy, z = sphere[2] - oz;
    float along = x * dx + y * dy + z * dz;
    x -= along * dx;
    y -= along * dy;
    z -= along * dz;
    float inside = sphere[3] * sphere[3] - (x * x + y * y + z * z);
    return inside < 0 ? -1 : along - sqrt(inside);
}

KERNEL trace_spheres(IN2(float, spheres), OUT2(float, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    float u = (float)(int)col / out_cols - 0.5f, v = 0.5f - (float)(int)row / out_rows;
    float scale = 1 / sqrt(u * u + v * v + 1);
    int hit = -1;
    float depth = 1e30f, shade = 0.1f;
    for (int s = 0; s < spheres_rows; s++) {
        float far = distance_to(spheres + 4 * s, 0, 0, 0, u * scale, v * scale, scale);
        if (0 < far && far < depth) {
            hit = s;
            depth = far;
        }
    }
    if (hit >= 0) {
        float z = depth * scale, x = u * z, y = v * z;
        global const float *ball = spheres + 4 * hit;
        float lit = (x - ball[0]) * 0.48f + (y - ball[1]) * 0.6f - (z - ball[2]) * 0.64f;
        for (int s = 0; s < spheres_rows; s++) {
            if (s != hit && distance_to(spheres + 4 * s, x, y, z, 0.48f, 0.6f, -0.64f) > 0) {
                lit = 0;
                break;
            }
        }
        shade = 0.3f + 0.7f * max(lit / ball[3], 0.0f);
    }
    out[row * out_cols + col] = shade;
}

// The same picture with no early exit, so that every work-item reads the same sphere.
KERNEL trace_spheres_in_step(IN2(float, spheres), OUT2(float, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    float u = (float)(int)col / out_cols - 0.5f, v = 0.5f - (float)(int)row / out_rows;
    float scale = 1 / sqrt(u * u + v * v + 1);
    int hit = -1;
    float depth = 1e30f, shade = 0.1f;
    for (int s = 0; s < spheres_rows; s++) {
        float far = distance_to(spheres + 4 * s, 0, 0, 0, u * scale, v * scale, scale);
        bool nearer = (0 < far) & (far < depth);
        hit = nearer ? s : hit;
        depth = nearer ? far : depth;
    }
    if (hit >= 0) {
        float z = depth * scale, x = u * z, y = v * z;
        global const float *ball = spheres + 4 * hit;
        float lit = (x - ball[0]) * 0.48f + (y - ball[1]) * 0.6f - (z - ball[2]) * 0.64f;
        for (int s = 0; s < spheres_rows; s++)
            lit = ((s != hit) & (distance_to(spheres + 4 * s, x, y, z, 0.48f, 0.6f, -0.64f) > 0)) ? 0 : lit;
        shade = 0.3f + 0.7f * max(lit / ball[3], 0.0f);
    }
    out[row * out_cols + col] = shade;
}

KERNEL rgb_to_hsv(IN3(uchar, image), OUT3(float, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0), first = 3 * (row * image_rows + col);
    float red = image[first], green = image[first + 1], blue = image[first + 2];
    float value = max(red, max(green, blue));
    float chroma = value - min(red, min(green, blue));
    float sector = value == red ? 0 : value == green ? 2 : 4;
    float rise = value == red ? green - blue : value == green ? blue - red : red - green;
    float hue = chroma == 0 ? 0 : sector + rise / chroma;
    out[first] = (hue < 0 ? hue + 6 : hue) / 6;
    out[first + 1] = value > 0 ? chroma / value : 0;
    out[first + 2] = value / 255;
}

KERNEL conv_layer(IN3(float, x), IN4(float, weights), IN1(float, bias), OUT3(float, out)) {
    INDEX channel = get_global_id(2), row = get_global_id(1), col = get_global_id(0);
    global const float *weight = weights + channel * weights_planes * weights_rows * weights_cols;
    float total = bias[channel];
    for (INDEX source = 0; source < weights_planes; source++)
        for (INDEX dy = 0; dy < weights_rows; dy++)
            for (INDEX dx = 0; dx < weights_cols; dx++)
                total += *weight++ * x[(source * x_rows + row + dy) * x_cols + col + dx];
    out[(channel * out_rows + row) * out_cols + col] = max(total, 0.0f);
}

KERNEL decision_forest(IN1(int, roots), IN1(int, feature), IN1(float, value), IN1(int, left), IN1(int, right),
                       IN2(float, samples), OUT1(float, out)) {
    INDEX i = get_global_id(0);
    float score = 0;
    for (int tree = 0; tree < roots_size; tree++) {
        int node = roots[tree];
        for (int asked = feature[node]; asked >= 0; asked = feature[node]) {
            int below = left[node], above = right[node];
            node = samples[i * samples_cols + asked] < value[node] ? below : above;
        }
        score += value[node];
    }
    out[i] = score;
}

GROUP_KERNEL(TILE, TILE) patch_histograms(IN2(uchar, image), OUT3(int, out)) {
    INDEX down = get_local_id(1), across = get_local_id(0), me = down * TILE + across;
    local int counts[256];
    counts[me] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    global const uchar *patch = image + (get_group_id(1) * image_cols + get_group_id(0)) * PATCH;
    for (INDEX row = 0; row < PATCH; row += TILE)
        for (INDEX col = 0; col < PATCH; col += TILE)
            atomic_inc(counts + patch[(row + down) * image_cols + col + across]);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(get_group_id(1) * out_rows + get_group_id(0)) * out_cols + me] = counts[me];
}

#define STRIDED(j) for (INDEX j = get_local_id(0); j < x_cols; j += BLOCK)

// The same columns, with every work-item going round equally often.
#define IN_STEP(j) \
    for (INDEX first = 0, j; first < x_cols; first += BLOCK) \
        if ((j = first + get_local_id(0)) < x_cols)

// The runtime has this function of OpenCL C 2.0, but doesn't declare it under the default standard.
float __attribute__((overloadable, convergent)) work_group_reduce_add(float value);

#define LAYER_NORM(name, EACH) \
    GROUP_KERNEL(BLOCK, 1) name(IN2(float, x), IN1(float, gain), IN1(float, bias), OUT2(float, out)) { \
        INDEX line = get_group_id(0) * x_cols; \
        float total = 0, squares = 0; \
        EACH(j) total += x[line + j]; \
        float mean = work_group_reduce_add(total) / x_cols; \
        EACH(j) squares += (x[line + j] - mean) * (x[line + j] - mean); \
        float scale = 1 / sqrt(work_group_reduce_add(squares) / x_cols + 1e-5f); \
        EACH(j) out[line + j] = (x[line + j] - mean) * scale * gain[j] + bias[j]; \
    }

LAYER_NORM(layer_norm, STRIDED)
LAYER_NORM(layer_norm_in_step, IN_STEP)

GROUP_KERNEL(BLOCK, 1) batched_fft(IN1(float2, twiddles), IN2(float2, x), OUT2(float2, out)) {
    INDEX me = get_local_id(0), at = get_group_id(0) * POINTS + me;
    local float2 data[POINTS];
    float2 even = x[at], odd = x[at + BLOCK];
    #pragma unroll
    for (INDEX span = 1; span < POINTS; span *= 2) {
        INDEX k = me & (span - 1);
        float2 turn = twiddles[k * (BLOCK / span)];
        odd = (float2)(odd.x * turn.x - odd.y * turn.y, odd.x * turn.y + odd.y * turn.x);
        data[2 * me - k] = even + odd;
        data[2 * me - k + span] = even - odd;
        barrier(CLK_LOCAL_MEM_FENCE);
        even = data[me];
        odd = data[me + BLOCK];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[at] = even;
    out[at + BLOCK] = odd;
}

// The same transform with the real and imaginary parts in arrays of their own.
GROUP_KERNEL(BLOCK, 1) batched_fft_split(IN1(float2, twiddles), IN2(float2, x), OUT2(float2, out)) {
    INDEX me = get_local_id(0), at = get_group_id(0) * POINTS + me;
    local float re[POINTS], im[POINTS];
    float even_re = x[at].x, even_im = x[at].y, odd_re = x[at + BLOCK].x, odd_im = x[at + BLOCK].y;
    #pragma unroll
    for (INDEX span = 1; span < POINTS; span *= 2) {
        INDEX k = me & (span - 1), to = 2 * me - k;
        float2 turn = twiddles[k * (BLOCK / span)];
        float turned_re = odd_re * turn.x - odd_im * turn.y, turned_im = odd_re * turn.y + odd_im * turn.x;
        re[to] = even_re + turned_re;
        im[to] = even_im + turned_im;
        re[to + span] = even_re - turned_re;
        im[to + span] = even_im - turned_im;
        barrier(CLK_LOCAL_MEM_FENCE);
        even_re = re[me];
        even_im = im[me];
        odd_re = re[me + BLOCK];
        odd_im = im[me + BLOCK];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[at] = (float2)(even_re, even_im);
    out[at + BLOCK] = (float2)(odd_re, odd_im);
}
