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
