// AMD's device library, for programs that were compiled for the host.
#include <cmath>

#define ONE(name) \
    extern "C" float __ocml_##name##_f32(float x) { return name##f(x); } \
    extern "C" double __ocml_##name##_f64(double x) { return name(x); }
#define TWO(name) \
    extern "C" float __ocml_##name##_f32(float x, float y) { return name##f(x, y); } \
    extern "C" double __ocml_##name##_f64(double x, double y) { return name(x, y); }

ONE(exp) ONE(exp2) ONE(expm1) ONE(cbrt) ONE(tgamma) ONE(log) ONE(log2) ONE(log10) ONE(log1p) ONE(erf) ONE(erfc)
ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh) ONE(acosh) ONE(atanh)
TWO(pow) TWO(hypot) TWO(atan2) TWO(fmod) TWO(remainder) TWO(nextafter)

extern "C" float __ocml_rsqrt_f32(float x) { return 1 / sqrt(double(x)); }
extern "C" double __ocml_rsqrt_f64(double x) { return 1 / sqrtl(x); }
