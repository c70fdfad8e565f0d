// The workloads by hand. Each section is a module of its own, and GROUP is its work-group's size.
// Binding 0 holds the numbers, each array's shape among them; the arrays follow in order.

// == triad
struct Numbers { a: f32, n: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> y: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let i = id.y * groups.x * WIDTH + id.x;
    out[i] = x[i] + p.a * y[i];
}

// == mandelbrot
struct Numbers { limit: i32, rows: u32, cols: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read_write> out: array<i32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let cx = f32(id.x) * (3.0 / f32(p.cols)) - 2.0;
    let cy = f32(id.y) * (3.0 / f32(p.rows)) - 1.5;
    var x = 0.0;
    var y = 0.0;
    var n = 0;
    while (n < p.limit) & (x * x + y * y <= 4.0) {
        let next = x * x - y * y + cx;
        y = 2.0 * x * y + cy;
        x = next;
        n++;
    }
    out[id.y * p.cols + id.x] = n;
}

// == black_scholes
struct Numbers { rate: f32, vol: f32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> spot: array<f32>;
@group(0) @binding(2) var<storage, read> strike: array<f32>;
@group(0) @binding(3) var<storage, read> years: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
fn normal_cdf(d: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.2316419 * abs(d));
    let poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
    let tail = 0.3989422804 * exp(-0.5 * d * d) * poly;
    return select(tail, 1.0 - tail, d > 0.0);
}
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let i = id.y * groups.x * WIDTH + id.x;
    let s = spot[i];
    let k = strike[i];
    let t = years[i];
    let spread = p.vol * sqrt(t);
    let d1 = (log(s / k) + (p.rate + 0.5 * p.vol * p.vol) * t) / spread;
    out[i] = s * normal_cdf(d1) - k * exp(-p.rate * t) * normal_cdf(d1 - spread);
}

// == nbody
struct Numbers { n: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> y: array<f32>;
@group(0) @binding(3) var<storage, read> z: array<f32>;
@group(0) @binding(4) var<storage, read> mass: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    let own = vec3(x[i], y[i], z[i]);
    var total = vec3(0.0);
    for (var j = 0u; j < p.n; j++) {
        let d = vec3(x[j], y[j], z[j]) - own;
        let inverse = inverseSqrt(dot(d, d) + 0.01);
        total += d * (mass[j] * inverse * inverse * inverse);
    }
    out[i] = total.x;
    out[p.n + i] = total.y;
    out[2u * p.n + i] = total.z;
}

// == stencil
struct Numbers { rows: u32, cols: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> u: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.y - 1u < p.rows - 2u) & (id.x - 1u < p.cols - 2u) {
        let at = id.y * p.cols + id.x;
        out[at] = 0.2 * (u[at] + u[at - p.cols] + u[at + p.cols] + u[at - 1u] + u[at + 1u]);
    }
}

// == matmul
struct Numbers { rows: u32, inner: u32, b_rows: u32, cols: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var total = 0.0;
    for (var k = 0u; k < p.inner; k++) {
        total += a[id.y * p.inner + k] * b[k * p.cols + id.x];
    }
    out[id.y * p.cols + id.x] = total;
}

// == tiled_matmul
struct Numbers { rows: u32, inner: u32, b_rows: u32, cols: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
var<workgroup> a_tile: array<f32, 256>;
var<workgroup> b_tile: array<f32, 256>;
@compute @workgroup_size(GROUP)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_id) me: vec3<u32>) {
    var total = 0.0;
    for (var start = 0u; start < p.inner; start += 16u) {
        a_tile[me.y * 16u + me.x] = a[id.y * p.inner + start + me.x];
        b_tile[me.y * 16u + me.x] = b[(start + me.y) * p.cols + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            total += a_tile[me.y * 16u + k] * b_tile[k * 16u + me.x];
        }
        workgroupBarrier();
    }
    out[id.y * p.cols + id.x] = total;
}

// == block_sum
struct Numbers { n: u32 }
@group(0) @binding(0) var<uniform> p: Numbers;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
var<workgroup> sums: array<f32, 256>;
@compute @workgroup_size(GROUP)
fn main(
    @builtin(local_invocation_index) me: u32,
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    let block = id.y * groups.x + id.x;
    sums[me] = x[block * 256u + me];
    workgroupBarrier();
    for (var half = 128u; half > 0u; half /= 2u) {
        if me < half { sums[me] += sums[me + half]; }
        workgroupBarrier();
    }
    if me == 0u { out[block] = sums[0]; }
}
