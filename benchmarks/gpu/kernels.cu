// The workloads in CUDA C, each with the algorithm of its Python kernel. They are built with --use_fast_math, index
// with `int` and check nothing. A kernel named *_wide moves 16 bytes at a time, and takes its length in fours.

#define KERNEL extern "C" __global__ void
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)

typedef const float *__restrict__ Input;
typedef float *__restrict__ Output;
typedef const float4 *__restrict__ WideInput;
typedef float4 *__restrict__ WideOutput;
typedef const unsigned char *__restrict__ Pixels;

constexpr int TILE = 16, BLOCK = 256;

KERNEL hold(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
}

KERNEL triad(float a, Input x, Input y, Output out, int n) {
    int i = X;
    if (i < n) out[i] = x[i] + a * y[i];
}

KERNEL triad_wide(float a, WideInput x, WideInput y, WideOutput out, int n) {
    int i = X;
    if (i >= n) return;
    float4 p = x[i], q = y[i];
    out[i] = make_float4(p.x + a * q.x, p.y + a * q.y, p.z + a * q.z, p.w + a * q.w);
}

KERNEL mandelbrot(int limit, int *__restrict__ out, int rows, int cols) {
    int row = Y, col = X;
    if (row >= rows || col >= cols) return;
    float cx = col * (3.0f / cols) - 2.0f, cy = row * (3.0f / rows) - 1.5f, x = 0, y = 0;
    int n = 0;
    for (; n < limit && x * x + y * y <= 4.0f; n++) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
    }
    out[row * cols + col] = n;
}

__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * expf(-0.5f * d * d) * poly;
    return d > 0 ? 1.0f - tail : tail;
}

__device__ float call_price(float rate, float vol, float spot, float strike, float years) {
    float spread = vol * sqrtf(years);
    float d1 = (logf(spot / strike) + (rate + 0.5f * vol * vol) * years) / spread;
    return spot * normal_cdf(d1) - strike * expf(-rate * years) * normal_cdf(d1 - spread);
}

KERNEL black_scholes(float rate, float vol, Input spot, Input strike, Input years, Output out, int n) {
    int i = X;
    if (i < n) out[i] = call_price(rate, vol, spot[i], strike[i], years[i]);
}

KERNEL black_scholes_wide(float rate, float vol, WideInput spot, WideInput strike, WideInput years, WideOutput out,
                          int n) {
    int i = X;
    if (i >= n) return;
    float4 s = spot[i], k = strike[i], t = years[i];
    out[i] = make_float4(call_price(rate, vol, s.x, k.x, t.x), call_price(rate, vol, s.y, k.y, t.y),
                         call_price(rate, vol, s.z, k.z, t.z), call_price(rate, vol, s.w, k.w, t.w));
}

KERNEL nbody(Input x, Input y, Input z, Input mass, Output out, int n) {
    int i = X;
    if (i >= n) return;
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = mass[j] * inverse * inverse * inverse;
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    out[i] = ax;
    out[n + i] = ay;
    out[2 * n + i] = az;
}

KERNEL stencil(Input u, Output out, int rows, int cols) {
    int i = Y, j = X, at = i * cols + j;
    if (i > 0 && i < rows - 1 && j > 0 && j < cols - 1)
        out[at] = 0.2f * (u[at] + u[at - cols] + u[at + cols] + u[at - 1] + u[at + 1]);
}

KERNEL matmul(Input a, Input b, Output out, int rows, int cols, int inner) {
    int i = Y, j = X;
    if (i >= rows || j >= cols) return;
    float total = 0;
    for (int k = 0; k < inner; k++) total += a[i * inner + k] * b[k * cols + j];
    out[i * cols + j] = total;
}

KERNEL tiled_matmul(Input a, Input b, Output out, int rows, int cols, int inner) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int i = Y, j = X, row = threadIdx.y, col = threadIdx.x;
    float total = 0;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[row][col] = a[i * inner + start + col];
        b_tile[row][col] = b[(start + row) * cols + j];
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += a_tile[row][k] * b_tile[k][col];
        __syncthreads();
    }
    out[i * cols + j] = total;
}

KERNEL block_sum(Input x, Output out, int n) {
    __shared__ float partial[BLOCK];
    int me = threadIdx.x;
    partial[me] = x[X];
    __syncthreads();
    for (int half = BLOCK / 2; half > 0; half /= 2) {
        if (me < half) partial[me] += partial[me + half];
        __syncthreads();
    }
    if (me == 0) out[blockIdx.x] = partial[0];
}

KERNEL softmax(Input x, Output out, int rows, int cols) {
    int row = X;
    if (row >= rows) return;
    x += row * cols;
    out += row * cols;
    float top = x[0], total = 0;
    for (int j = 1; j < cols; j++) top = fmaxf(top, x[j]);
    for (int j = 0; j < cols; j++) total += out[j] = expf(x[j] - top);
    for (int j = 0; j < cols; j++) out[j] /= total;
}

KERNEL blur(Pixels image, unsigned char *__restrict__ out, int rows, int cols) {
    int row = Y, col = X, total = 0;
    if (row >= rows || col >= cols) return;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            total += image[min(max(row + dy, 0), rows - 1) * cols + min(max(col + dx, 0), cols - 1)];
    out[row * cols + col] = (total + 12) / 25;
}

KERNEL life(Pixels cells, unsigned char *__restrict__ out, int rows, int cols) {
    int row = Y, col = X;
    if (row >= rows || col >= cols) return;
    Pixels up = cells + (row + rows - 1) % rows * cols, down = cells + (row + 1) % rows * cols;
    Pixels here = cells + row * cols;
    int left = (col + cols - 1) % cols, right = (col + 1) % cols;
    int neighbours = up[left] + up[col] + up[right] + here[left] + here[right] + down[left] + down[col] + down[right];
    out[row * cols + col] = neighbours == 3 || (neighbours == 2 && here[col] == 1);
}

KERNEL kmeans(Input points, Input centres, int *__restrict__ out, int n, int count, int axes) {
    int i = X, nearest = 0;
    if (i >= n) return;
    float least = __int_as_float(0x7f800000);
    for (int c = 0; c < count; c++) {
        float distance = 0;
        for (int axis = 0; axis < axes; axis++) {
            float offset = points[i * axes + axis] - centres[c * axes + axis];
            distance += offset * offset;
        }
        if (distance < least) nearest = c, least = distance;
    }
    out[i] = nearest;
}
