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
