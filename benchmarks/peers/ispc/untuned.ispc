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
