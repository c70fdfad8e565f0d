#define SHAPE3(name) uniform int name##_planes, uniform int name##_rows, uniform int name##_cols
#define IN3(type, name) const uniform type name[], SHAPE3(name)
#define IN4(type, name) const uniform type name[], uniform int name##_blocks, SHAPE3(name)
#define OUT3(type, name) uniform type name[], SHAPE3(name)

static const uniform int EAST[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const uniform int NORTH[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const uniform float SHARES[9] = {
    4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36,
};

KERNEL(lattice_boltzmann, uniform float omega, IN3(float, f), OUT3(float, out)) {
    for (uniform int row = start + 1; row <= stop; row++) {
        foreach (col = 1 ... f_cols - 1) {
            float arriving[9], density = 0, ux = 0, uy = 0;
            #pragma unroll
            for (uniform int k = 0; k < 9; k++) {
                arriving[k] = f[(k * f_rows + row - NORTH[k]) * f_cols - EAST[k] + col];
                density += arriving[k];
                ux += arriving[k] * EAST[k];
                uy += arriving[k] * NORTH[k];
            }
            ux /= density;
            uy /= density;
            #pragma unroll
            for (uniform int k = 0; k < 9; k++) {
                float along = 3 * (EAST[k] * ux + NORTH[k] * uy);
                float settled = SHARES[k] * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
                out[(k * out_rows + row) * out_cols + col] = arriving[k] + omega * (settled - arriving[k]);
            }
        }
    }
}

static inline float<2> growth(float<2> state, float births) {
    float<2> slope = {state.x * (births - 0.4f * state.y), state.y * (0.1f * state.x - 0.4f)};
    return slope;
}

KERNEL(runge_kutta, uniform int steps, uniform float dt, IN1(float, births), IN2(float, initial), OUT2(float, out)) {
    foreach (i = start ... stop) {
        float<2> state = {initial[i], initial[initial_cols + i]};
        float rate = births[i];
        for (uniform int taken = 0; taken < steps; taken++) {
            float<2> k1 = growth(state, rate);
            float<2> k2 = growth(state + 0.5f * dt * k1, rate);
            float<2> k3 = growth(state + 0.5f * dt * k2, rate);
            float<2> k4 = growth(state + dt * k3, rate);
            state = state + dt / 6 * (k1 + 2.0f * k2 + 2.0f * k3 + k4);
        }
        out[i] = state.x;
        out[out_cols + i] = state.y;
    }
}

static inline float distance_to(const uniform float sphere[], float<3> origin, float<3> ray) {
    float<3> offset = {sphere[0] - origin.x, sphere[1] - origin.y, sphere[2] - origin.z};
    float along = offset.x * ray.x + offset.y * ray.y + offset.z * ray.z;
    offset = offset - along * ray;
    float inside = sphere[3] * sphere[3] - (offset.x * offset.x + offset.y * offset.y + offset.z * offset.z);
    if (all(inside < 0))
        return -1;
    return select(inside < 0, -1.0f, along - sqrt(inside));
}

KERNEL(trace_spheres, IN2(float, spheres), OUT2(float, out)) {
    const float<3> eye = {0, 0, 0}, light = {0.48f, 0.6f, -0.64f};
    for (uniform int row = start; row < stop; row++) {
        foreach (col = 0 ... out_cols) {
            float u = (float)col / out_cols - 0.5f, v = 0.5f - (uniform float)row / out_rows;
            float scale = rsqrt(u * u + v * v + 1);
            float<3> ray = {u * scale, v * scale, scale};
            int hit = -1;
            float depth = 1e30f, shade = 0.1f;
            for (uniform int s = 0; s < spheres_rows; s++) {
                float distance = distance_to(spheres + 4 * s, eye, ray);
                bool nearer = and(0 < distance, distance < depth);
                hit = select(nearer, s, hit);
                depth = select(nearer, distance, depth);
            }
            cif (hit >= 0) {
                float<3> point = depth * ray;
                float lit = (point.x - spheres[4 * hit]) * light.x + (point.y - spheres[4 * hit + 1]) * light.y;
                lit += (point.z - spheres[4 * hit + 2]) * light.z;
                bool shadowed = false;
                for (uniform int s = 0; s < spheres_rows && !all(shadowed); s++)
                    shadowed = or(shadowed, and(s != hit, distance_to(spheres + 4 * s, point, light) > 0));
                shade = 0.3f + 0.7f * select(shadowed, 0.0f, max(lit / spheres[4 * hit + 3], 0.0f));
            }
            out[row * out_cols + col] = shade;
        }
    }
}

// soa_to_aos3 stores a whole gang, so a row's length must be a multiple of the gang's.
KERNEL(rgb_to_hsv, IN3(uint8, image), OUT3(float, out)) {
    for (uniform int first = 3 * start * image_rows; first < 3 * stop * image_rows; first += 3 * programCount) {
        uniform float colours[3 * programCount];
        for (uniform int part = 0; part < 3 * programCount; part += programCount)
            colours[part + programIndex] = (int)image[first + part + programIndex];
        float red, green, blue;
        aos_to_soa3(colours, &red, &green, &blue);
        float value = max(red, max(green, blue));
        float chroma = value - min(red, min(green, blue));
        float sector = select(value == red, 0.0f, select(value == green, 2.0f, 4.0f));
        float rise = select(value == red, green - blue, select(value == green, blue - red, red - green));
        float hue = select(chroma == 0, 0.0f, sector + rise / chroma);
        hue = select(hue < 0, hue + 6, hue);
        soa_to_aos3(hue / 6, select(value > 0, chroma / value, 0.0f), value / 255, out + first);
    }
}

KERNEL(conv_layer, IN3(float, x), IN4(float, weights), IN1(float, bias), OUT3(float, out)) {
    for (uniform int channel = start; channel < stop; channel++) {
        for (uniform int row = 0; row < out_rows; row++) {
            foreach (col = 0 ... out_cols) {
                const uniform float *uniform weight = weights + channel * weights_planes * weights_rows * weights_cols;
                float total = bias[channel];
                for (uniform int source = 0; source < weights_planes; source++) {
                    for (uniform int dy = 0; dy < weights_rows; dy++) {
                        const uniform float *uniform line = x + (source * x_rows + row + dy) * x_cols;
                        for (uniform int dx = 0; dx < weights_cols; dx++)
                            total += *weight++ * line[dx + col];
                    }
                }
                out[(channel * out_rows + row) * out_cols + col] = max(total, 0.0f);
            }
        }
    }
}

KERNEL(decision_forest, IN1(int, roots), IN1(int, feature), IN1(float, value), IN1(int, left), IN1(int, right),
       IN2(float, samples), OUT1(float, out)) {
    foreach (i = start ... stop) {
        float score = 0;
        for (uniform int tree = 0; tree < roots_size; tree++) {
            int node = roots[tree], asked = feature[roots[tree]];
            while (asked >= 0) {
                node = select(samples[i * samples_cols + asked] < value[node], left[node], right[node]);
                asked = feature[node];
            }
            score += value[node];
        }
        out[i] = score;
    }
}
