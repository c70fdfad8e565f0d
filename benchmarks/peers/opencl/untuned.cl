#define CUTOFF 2.5f
#define RUN 32
#define HEAD 64
#define HALO (TILE + 2)

KERNEL lennard_jones(float box, IN2(float, position), IN1(int, counts), IN2(int, neighbours), OUT2(float, out)) {
    INDEX i = get_global_id(0);
    float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
    float fx = 0, fy = 0, fz = 0, per_box = 1 / box;
    for (int k = 0, count = counts[i]; k < count; k++) {
        int j = 3 * neighbours[i * neighbours_cols + k];
        float dx = x - position[j], dy = y - position[j + 1], dz = z - position[j + 2];
        dx -= box * rint(dx * per_box);
        dy -= box * rint(dy * per_box);
        dz -= box * rint(dz * per_box);
        float squared = dx * dx + dy * dy + dz * dz;
        float inverse = 1 / squared, sixth = inverse * inverse * inverse;
        float push = squared < CUTOFF * CUTOFF ? 48 * sixth * (sixth - 0.5f) * inverse : 0;
        fx += push * dx;
        fy += push * dy;
        fz += push * dz;
    }
    out[3 * i] = fx;
    out[3 * i + 1] = fy;
    out[3 * i + 2] = fz;
}

KERNEL kepler_orbits(IN1(float, mean_anomaly), IN1(float, eccentricity), OUT2(float, out)) {
    INDEX i = get_global_id(0);
    float mean = mean_anomaly[i], e = eccentricity[i], angle = mean + e * sin(mean);
    for (int tries = 0; tries < 20; tries++) {
        float change = (angle - e * sin(angle) - mean) / (1 - e * cos(angle));
        angle -= change;
        if (fabs(change) < 1e-4f)
            break;
    }
    out[i] = cos(angle) - e;
    out[out_cols + i] = sqrt(1 - e * e) * sin(angle);
}

// Comparisons rather than min and max, so that the compiler sees through them and keeps to bytes.
static uchar lesser(uchar a, uchar b) {
    return a < b ? a : b;
}

static uchar greater(uchar a, uchar b) {
    return a > b ? a : b;
}

static uchar middle(uchar a, uchar b, uchar c) {
    return greater(lesser(a, b), lesser(greater(a, b), c));
}

KERNEL median_filter(IN2(uchar, image), OUT2(uchar, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    uchar least = 0, most = 255, mid[3];
    #pragma unroll
    for (int k = 0; k < 3; k++) {
        global const uchar *line = image + (row + k) * image_cols + col;
        uchar a = line[0], b = line[1], c = line[2];
        least = greater(least, lesser(lesser(a, b), c));
        mid[k] = middle(a, b, c);
        most = lesser(most, greater(greater(a, b), c));
    }
    out[row * out_cols + col] = middle(least, middle(mid[0], mid[1], mid[2]), most);
}

KERNEL back_projection(IN1(float, cosine), IN1(float, sine), IN2(float, sinogram), OUT2(float, out)) {
    INDEX row = get_global_id(1), col = get_global_id(0);
    float y = (int)row - 0.5f * out_rows, x = (int)col - 0.5f * out_cols, total = 0;
    for (int view = 0; view < sinogram_rows; view++) {
        global const float *line = sinogram + view * sinogram_cols;
        float place = x * cosine[view] + (y * sine[view] + 0.5f * sinogram_cols);
        int left = (int)place;
        total += line[left] + (place - left) * (line[left + 1] - line[left]);
    }
    out[row * out_cols + col] = total * (M_PI_F / sinogram_rows);
}

static float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}

static float tanh_by_exp(float x) {
    return 2 * sigmoid(2 * x) - 1;
}

#define LSTM_CELL(name, TANH) \
    KERNEL name(IN3(float, gates), IN2(float, bias), IN2(float, cell), OUT3(float, out)) { \
        INDEX sample = get_global_id(1), unit = get_global_id(0), units = cell_cols; \
        global const float *mine = gates + 4 * sample * units; \
        float admit = sigmoid(mine[unit] + bias[unit]); \
        float keep = sigmoid(mine[units + unit] + bias[units + unit]); \
        float candidate = TANH(mine[2 * units + unit] + bias[2 * units + unit]); \
        float emit = sigmoid(mine[3 * units + unit] + bias[3 * units + unit]); \
        float state = keep * cell[sample * units + unit] + admit * candidate; \
        out[sample * units + unit] = state; \
        out[(out_rows + sample) * units + unit] = emit * TANH(state); \
    }

LSTM_CELL(lstm_cell, tanh)
LSTM_CELL(lstm_cell_by_exp, tanh_by_exp)

KERNEL quantised_linear(IN2(char, weights), IN2(float, scales), IN1(float, x), OUT1(float, out)) {
    INDEX row = get_global_id(0);
    float total = 0;
    for (INDEX run = 0; run < scales_cols; run++) {
        float part = 0;
        for (INDEX k = 0; k < RUN; k++)
            part += weights[row * weights_cols + run * RUN + k] * x[run * RUN + k];
        total += scales[row * scales_cols + run] * part;
    }
    out[row] = total;
}

static float sum16(float16 v) {
    float8 eight = v.lo + v.hi;
    float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

// The same sums with vectors along the row.
KERNEL quantised_linear_along(IN2(char, weights), IN2(float, scales), IN1(float, x), OUT1(float, out)) {
    INDEX row = get_global_id(0);
    global const char *line = weights + row * weights_cols;
    float16 total = 0;
    for (INDEX run = 0; run < scales_cols; run++) {
        float16 part = convert_float16(vload16(2 * run, line)) * vload16(2 * run, x);
        part += convert_float16(vload16(2 * run + 1, line)) * vload16(2 * run + 1, x);
        total += scales[row * scales_cols + run] * part;
    }
    out[row] = sum16(total);
}

// BEFORE and AFTER say where an item finds its partners, and PAD how much room lies on each side of the system.
#define TRIDIAGONAL_SOLVE(name, PAD, BEFORE, AFTER) \
    GROUP_KERNEL(BLOCK, 1) \
    name(IN2(float, lower), IN2(float, diagonal), IN2(float, upper), IN2(float, rhs), OUT2(float, out)) { \
        INDEX me = get_local_id(0), at = get_global_id(0); \
        local float lowers[BLOCK + 2 * PAD], uppers[BLOCK + 2 * PAD], sides[BLOCK + 2 * PAD]; \
        if (PAD) { \
            lowers[me] = uppers[me] = sides[me] = 0; \
            lowers[me + 2 * PAD] = uppers[me + 2 * PAD] = sides[me + 2 * PAD] = 0; \
            barrier(CLK_LOCAL_MEM_FENCE); \
        } \
        float scale = 1 / diagonal[at], a = lower[at] * scale, c = upper[at] * scale, d = rhs[at] * scale; \
        _Pragma("unroll") for (INDEX reach = 1; reach < BLOCK; reach *= 2) { \
            lowers[PAD + me] = a; \
            uppers[PAD + me] = c; \
            sides[PAD + me] = d; \
            barrier(CLK_LOCAL_MEM_FENCE); \
            scale = 1 / (1 - a * uppers[BEFORE] - c * lowers[AFTER]); \
            d = scale * (d - a * sides[BEFORE] - c * sides[AFTER]); \
            a *= -scale * lowers[BEFORE]; \
            c *= -scale * uppers[AFTER]; \
            barrier(CLK_LOCAL_MEM_FENCE); \
        } \
        out[at] = d; \
    }

TRIDIAGONAL_SOLVE(tridiagonal_solve, 0, max((int)(me - reach), 0), min((int)(me + reach), BLOCK - 1))
TRIDIAGONAL_SOLVE(tridiagonal_solve_padded, BLOCK / 2, BLOCK / 2 + me - reach, BLOCK / 2 + me + reach)

#define STRIDED(i, me) for (INDEX i = me; i < HALO; i += TILE)

// The same places, with every work-item going round equally often.
#define IN_STEP(i, me) \
    _Pragma("unroll") for (INDEX first = 0, i; first < HALO; first += TILE) \
        if ((i = first + me) < HALO)

#define TILED_SOBEL(name, EACH) \
    GROUP_KERNEL(TILE, TILE) name(IN2(float, image), OUT2(float, out)) { \
        INDEX y = get_local_id(1), x = get_local_id(0); \
        int top = get_group_id(1) * TILE - 1, left = get_group_id(0) * TILE - 1; \
        local float tile[HALO][HALO]; \
        EACH(i, y) { \
            global const float *line = image + clamp(top + (int)i, 0, image_rows - 1) * image_cols; \
            EACH(j, x) tile[i][j] = line[clamp(left + (int)j, 0, image_cols - 1)]; \
        } \
        barrier(CLK_LOCAL_MEM_FENCE); \
        float falling = tile[y + 2][x + 2] - tile[y][x], rising = tile[y][x + 2] - tile[y + 2][x]; \
        float across = falling + rising + 2 * (tile[y + 1][x + 2] - tile[y + 1][x]); \
        float down = falling - rising + 2 * (tile[y + 2][x + 1] - tile[y][x + 1]); \
        out[get_global_id(1) * out_cols + get_global_id(0)] = sqrt(across * across + down * down); \
    }

TILED_SOBEL(tiled_sobel, STRIDED)
TILED_SOBEL(tiled_sobel_in_step, IN_STEP)

// The runtime has these functions of OpenCL C 2.0, but doesn't declare them under the default standard.
float __attribute__((overloadable, convergent)) work_group_reduce_add(float value);
float __attribute__((overloadable, convergent)) work_group_reduce_max(float value);

static float scalar_score(local const float *query, global const float *key) {
    float score = 0;
    for (INDEX k = 0; k < HEAD; k++)
        score += query[k] * key[k];
    return score;
}

static float vector_score(local const float *query, global const float *key) {
    float16 score = 0;
    #pragma unroll
    for (INDEX k = 0; k < HEAD / 16; k++)
        score += vload16(k, query) * vload16(k, key);
    return sum16(score);
}

#define ATTENTION(name, SCORE) \
    GROUP_KERNEL(HEAD, 1) name(IN2(float, queries), IN2(float, keys), IN2(float, values), OUT2(float, out)) { \
        INDEX me = get_local_id(0), at = get_global_id(0); \
        local float query[HEAD], weights[HEAD]; \
        query[me] = queries[at] / sqrt((float)HEAD); \
        barrier(CLK_LOCAL_MEM_FENCE); \
        float top = -1e30f, total = 0, mixed = 0; \
        for (INDEX first = 0; first < keys_rows; first += HEAD) { \
            float score = SCORE(query, keys + (first + me) * HEAD); \
            float new_top = max(top, work_group_reduce_max(score)); \
            float fade = exp(top - new_top), weight = exp(score - new_top); \
            weights[me] = weight; \
            barrier(CLK_LOCAL_MEM_FENCE); \
            top = new_top; \
            total = total * fade + work_group_reduce_add(weight); \
            mixed *= fade; \
            for (INDEX k = 0; k < HEAD; k++) \
                mixed += weights[k] * values[(first + k) * HEAD + me]; \
            barrier(CLK_LOCAL_MEM_FENCE); \
        } \
        out[at] = mixed / total; \
    }

ATTENTION(attention, scalar_score)
ATTENTION(attention_along, vector_score)
