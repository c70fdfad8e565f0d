"""WGSL functions that a shader takes as it needs them: tests of floats by their bits, and arithmetic on pairs."""

import re
import string

# `zero` is read from the argument block, so no compiler can see through `mc_rounded`.
_TEXT = """\
fn mc_rounded_f32(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) ^ zero); }
fn mc_rounded_f64(a: f64) -> f64 { return bitcast<f64>(bitcast<u64>(a) ^ u64(zero)); }
fn mc_is_number_f32(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) <= 0x7f800000u; }
fn mc_is_number_f64(a: f64) -> bool { return (bitcast<u64>(a) & 0x7ffffffffffffffflu) <= 0x7ff0000000000000lu; }
fn mc_widen(a: f32) -> f64 {
    let bits = bitcast<u32>(a);
    let small = bitcast<u64>(f64(bits & 0x7fffffu) * 0x1p-149lf) | (u64(bits >> 31u) << 63u);
    return select(f64(a), bitcast<f64>(small), (bits & 0x7f800000u) == 0u);
}
fn mc_narrow(a: f64) -> f32 {
    let bits = bitcast<u64>(a);
    let size = bits & 0x7ffffffffffffffflu;
    // The last place of 2**-97 is that of a denormal f32, so the addition does the rounding.
    let small = u32(bitcast<u64>(bitcast<f64>(size) + 0x1p-97lf)) | (u32(bits >> 63u) << 31u);
    return bitcast<f32>(select(bitcast<u32>(f32(a)), small, size < 0x3810000000000000lu));
}
fn mc_rint_f64(a: f64) -> f64 {
    // On lavapipe, `round` of an f64 cuts it.
    let sign = bitcast<u64>(a) & 0x8000000000000000lu;
    let size = bitcast<u64>(a) ^ sign;
    let whole = mc_rounded_f64(mc_rounded_f64(bitcast<f64>(size) + 4503599627370496.0lf) - 4503599627370496.0lf);
    return bitcast<f64>(select(size, bitcast<u64>(whole), size < 0x4330000000000000lu) | sign);
}
fn mc_u64(a: u64) -> u64 { return a; }
fn mc_i64(a: u64) -> i64 { return bitcast<i64>(a); }
fn mc_split(a: u64) -> vec2<u32> { return vec2(u32(a), u32(a >> 32u)); }
fn mc_join(a: vec2<u32>) -> u64 { return u64(a.x) | (u64(a.y) << 32u); }
fn mc_popcount(a: vec2<u32>) -> vec2<u32> { return vec2(countOneBits(a.x) + countOneBits(a.y), 0u); }
fn mc_extend(a: i32) -> vec2<u32> { return vec2(bitcast<u32>(a), bitcast<u32>(a >> 31u)); }
fn mc_add(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn mc_sub(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn mc_neg(a: vec2<u32>) -> vec2<u32> { return mc_sub(vec2(0u), a); }
fn mc_neg_if(a: vec2<u32>, sign: u32) -> vec2<u32> { return select(a, mc_neg(a), sign >= 0x80000000u); }
fn mc_mul(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let a0 = a.x & 0xffffu; let a1 = a.x >> 16u;
    let b0 = b.x & 0xffffu; let b1 = b.x >> 16u;
    let first = a1 * b0 + ((a0 * b0) >> 16u);
    let second = a0 * b1 + (first & 0xffffu);
    return vec2(a.x * b.x, a1 * b1 + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
}
fn mc_lt_u(a: vec2<u32>, b: vec2<u32>) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn mc_lt_i(a: vec2<u32>, b: vec2<u32>) -> bool { return mc_lt_u(a ^ vec2(0u, 1u << 31u), b ^ vec2(0u, 1u << 31u)); }
fn mc_shl(a: vec2<u32>, n: u32) -> vec2<u32> {
    let m = n & 31u;
    return select(vec2(a.x << m, (a.y << m) | ((a.x >> 1u) >> (31u - m))), vec2(0u, a.x << m), n >= 32u);
}
fn mc_shr_u(a: vec2<u32>, n: u32) -> vec2<u32> {
    let m = n & 31u;
    return select(vec2((a.x >> m) | ((a.y << 1u) << (31u - m)), a.y >> m), vec2(a.y >> m, 0u), n >= 32u);
}
fn mc_shr_i(a: vec2<u32>, n: u32) -> vec2<u32> {
    let sign = vec2(0u - (a.y >> 31u));
    return mc_shr_u(a ^ sign, n) ^ sign;
}
fn mc_quot_u(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if (a.y | b.y) == 0u { return vec2(a.x / b.x, 0u); }
    var rest = a;
    var whole = vec2(0u);
    for (var n = mc_leading_zeros(b) - mc_leading_zeros(a); n >= 0; n--) {
        let part = mc_shl(b, u32(n));
        let fits = !mc_lt_u(rest, part);
        rest = select(rest, mc_sub(rest, part), fits);
        whole = mc_shl(whole, 1u) | vec2(u32(fits), 0u);
    }
    return whole;
}
fn mc_quot_i(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return mc_neg_if(mc_quot_u(mc_neg_if(a, a.y), mc_neg_if(b, b.y)), a.y ^ b.y);
}
fn mc_leading_zeros(a: vec2<u32>) -> i32 {
    return i32(select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u));
}
fn mc_to_f32_u(a: vec2<u32>) -> f32 {
    let n = 32u - countLeadingZeros(a.y);
    let top = mc_shr_u(a, n);
    // The lowest bit stands for all that were cut, so that there is only one rounding.
    return f32(top.x | u32(any(mc_shl(top, n) != a))) * bitcast<f32>((127u + n) << 23u);
}
fn mc_to_f32_i(a: vec2<u32>) -> f32 {
    return bitcast<f32>(bitcast<u32>(mc_to_f32_u(mc_neg_if(a, a.y))) | (a.y & 0x80000000u));
}
fn mc_of_f32(a: f32) -> vec2<u32> {
    let bits = bitcast<u32>(a);
    let field = (bits >> 23u) & 255u;
    let digits = vec2((bits & 0x7fffffu) | 0x800000u, 0u);
    let whole = select(mc_shr_u(digits, min(150u - field, 63u)), mc_shl(digits, field - 150u), field > 150u);
    return mc_neg_if(whole, bits);
}
"""

# For each type of float. `mc_lifted` is the exact product with `lift`, which makes any denormal normal.
_OF_DENORMALS = string.Template("""\
fn mc_rank_$T(a: $T) -> $I {
    let size = bitcast<$I>(bitcast<$U>(a) & ~$sign);
    return select(size, -size, bitcast<$U>(a) >= $sign);
}
fn mc_is_denormal_$T(a: $T) -> bool { return ((bitcast<$U>(a) & ~$sign) - $one) < ($least - $one); }
fn mc_lifted_$T(a: $T) -> $T {
    let bits = bitcast<$U>(a);
    let small = bitcast<$U>($T(bits & ($least - $one)) * $lifted_unit) | (bits & $sign);
    return mc_rounded_$T(select(a * $lift, bitcast<$T>(small), mc_is_denormal_$T(a)));
}
fn mc_raised_$T(a: $T) -> $T { return select(a, mc_lifted_$T(a), mc_is_denormal_$T(a)); }
fn mc_scaled_$T(a: $T, b: $T) -> $T { return mc_raised_$T(a) * select(b, b / $lift, mc_is_denormal_$T(a)); }
fn mc_sqrt_$T(a: $T) -> $T { return sqrt(mc_raised_$T(a)) * select($T(1), $root_of_drop, mc_is_denormal_$T(a)); }
fn mc_div_$T(a: $T, b: $T) -> $T {
    let lifts = mc_is_denormal_$T(a) | mc_is_denormal_$T(b);
    return select(a, mc_lifted_$T(a), lifts) / select(b, mc_lifted_$T(b), lifts);
}
""")


def _of_denormals(bits: int, fraction_bits: int, least_exponent: int) -> str:
    long, lift = "l" * (bits == 64), fraction_bits + fraction_bits % 2
    words = {"one": 1, "least": 1 << fraction_bits, "sign": 1 << bits - 1}
    powers = {"lift": lift, "lifted_unit": least_exponent + lift, "root_of_drop": -lift // 2}
    fields = {name: f"{word:#x}{long}u" for name, word in words.items()}
    fields |= {name: f"0x1p{power}{long}f" for name, power in powers.items()}
    return _OF_DENORMALS.substitute(fields, T=f"f{bits}", U=f"u{bits}", I=f"i{bits}")


_TEXT += _of_denormals(32, 23, -149) + _of_denormals(64, 52, -1074)
LIBRARY = {found[1]: found[0].rstrip() for found in re.finditer(r"^fn (\w+).*?(?=^fn |\Z)", _TEXT, re.M | re.S)}
