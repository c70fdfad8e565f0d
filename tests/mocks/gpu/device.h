// Enough of CUDA and HIP C++ to compile a program for the host. It includes no library header: those are slow to parse.
#pragma once
#include "kernel.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
// A stream's thread runs one block at a time.
#define __shared__ static thread_local

namespace mock {

static thread_local const Item *item;

static inline unsigned rank() {
    return (item->thread.z * item->block_size.y + item->thread.y) * item->block_size.x + item->thread.x;
}

static inline const unsigned long long *meet(int line, unsigned long long value) {
    const Item *me = item;
    const unsigned long long *values = me->meet(line, value);
    item = me;
    return values;
}

static inline int count(int line, bool holds) {
    const unsigned long long *votes = meet(line, holds);
    int total = 0;
    for (unsigned n = item->block_size.x * item->block_size.y * item->block_size.z; n--;) total += votes[n];
    return total;
}

template <class To, class From> static inline To bits(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

template <class T> static inline T shuffle(int line, T value, unsigned source) {
    return bits<T>(meet(line, bits<unsigned long long>(value))[source]);
}

template <class T, class Change> static inline T update(T *place, Change change) {
    T old, wanted;
    __atomic_load(place, &old, __ATOMIC_RELAXED);
    do wanted = change(old);
    while (!__atomic_compare_exchange(place, &old, &wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}

// As NVIDIA's atomic add does to global memory.
static inline float flushed(float value) { return __builtin_fabsf(value) < 0x1p-126f ? 0.0f * value : value; }

template <auto function> struct Described;
template <class... T, void (*function)(T...)> struct Described<function> {
    static constexpr unsigned count = sizeof...(T);
    static constexpr unsigned sizes[] = {sizeof(T)..., 0};
    struct Layout {
        unsigned offsets[count + 1] = {};
        constexpr Layout() {
            constexpr unsigned alignments[] = {alignof(T)..., 1};
            for (unsigned n = 1; n <= count; n++)
                offsets[n] = (offsets[n - 1] + sizes[n - 1] + alignments[n] - 1) / alignments[n] * alignments[n];
        }
    };
    static constexpr Layout layout{};

    template <class U> static U take(const char *place) {
        U value;
        __builtin_memcpy((void *)&value, place, sizeof value);
        return value;
    }
    template <unsigned... N> struct Caller {
        static void run(const char *parameters, const Item *me) {
            item = me;
            function(take<T>(parameters + layout.offsets[N])...);
        }
    };
    static constexpr Kernel kernel(const char *symbol, unsigned most_threads, bool meets) {
        return {symbol, Caller<__integer_pack(count)...>::run, count, layout.offsets, sizes, most_threads, meets};
    }
};

}  // namespace mock

#define threadIdx (mock::item->thread)
#define blockIdx (mock::item->block)
#define blockDim (mock::item->block_size)
#define gridDim (mock::item->grid_size)

#define __syncthreads() ((void)mock::meet(__LINE__, 0))
#define __syncthreads_or(holds) (mock::count(__LINE__, holds) > 0)
#define __syncthreads_and(holds) (mock::count(__LINE__, !(holds)) == 0)
// Only shuffles that the whole block makes.
#define __shfl_xor_sync(mask, value, step) mock::shuffle(__LINE__, value, mock::rank() ^ (step))
#define __shfl_up_sync(mask, value, step) \
    mock::shuffle(__LINE__, value, mock::rank() - (mock::rank() % 32 >= (step) ? (step) : 0))
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system __threadfence
#define __trap() mock::item->trap()
#define memcpy __builtin_memcpy

#define MOCK_ATOMIC(name, T, result) \
    static inline T name(T *place, T value) { return mock::update(place, [=](T old) -> T { return result; }); }
#define MOCK_ORDERED(T) \
    MOCK_ATOMIC(atomicMin, T, value < old ? value : old) MOCK_ATOMIC(atomicMax, T, value > old ? value : old)
#define MOCK_INTEGER(T)                                                                       \
    MOCK_ORDERED(T) MOCK_ATOMIC(atomicAdd, T, old + value) MOCK_ATOMIC(atomicExch, T, value) \
    MOCK_ATOMIC(atomicAnd, T, old & value) MOCK_ATOMIC(atomicOr, T, old | value)          \
    MOCK_ATOMIC(atomicXor, T, old ^ value)                                                    \
    static inline T atomicCAS(T *place, T expected, T value) {                                    \
        return __sync_val_compare_and_swap(place, expected, value);                               \
    }
MOCK_INTEGER(int)
MOCK_INTEGER(unsigned)
MOCK_INTEGER(unsigned long long)
MOCK_ORDERED(long long)
MOCK_ATOMIC(atomicAdd, float, mock::flushed(mock::flushed(old) + mock::flushed(value)))
MOCK_ATOMIC(atomicAdd, double, old + value)

#define __float_as_uint mock::bits<unsigned, float>
#define __uint_as_float mock::bits<float, unsigned>
#define __double_as_longlong mock::bits<long long, double>
#define __longlong_as_double mock::bits<double, long long>
// A GPU faults on a wide access that is not aligned.
#define __builtin_assume_aligned(place, size) ((unsigned long)(place) % (size) ? __trap() : (void)0, place)
#define __ldg(place) (*(place))
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

#define MOCK_OPERATOR(name, T, sign) static inline T name(T a, T b) { return a sign b; }
MOCK_OPERATOR(__fadd_rn, float, +)
MOCK_OPERATOR(__fsub_rn, float, -)
MOCK_OPERATOR(__fmul_rn, float, *)
MOCK_OPERATOR(__dadd_rn, double, +)
MOCK_OPERATOR(__dsub_rn, double, -)
MOCK_OPERATOR(__dmul_rn, double, *)

static inline float __fmul_rz(float a, float b) {
    double exact = (double)a * b;
    float near = exact;
    return mock::bits<float>(mock::bits<unsigned>(near) - (__builtin_fabs(near) > __builtin_fabs(exact)));
}

#define MOCK_ONE(name) extern "C" double name(double) noexcept; extern "C" float name##f(float) noexcept;
#define MOCK_TWO(name) \
    extern "C" double name(double, double) noexcept; extern "C" float name##f(float, float) noexcept;
MOCK_ONE(fabs) MOCK_ONE(sqrt) MOCK_ONE(floor) MOCK_ONE(ceil) MOCK_ONE(trunc) MOCK_ONE(rint)
MOCK_ONE(exp) MOCK_ONE(exp2) MOCK_ONE(expm1) MOCK_ONE(cbrt) MOCK_ONE(tgamma) MOCK_ONE(lgamma)
MOCK_ONE(log) MOCK_ONE(log2) MOCK_ONE(log10) MOCK_ONE(log1p) MOCK_ONE(erf) MOCK_ONE(erfc)
MOCK_ONE(sin) MOCK_ONE(cos) MOCK_ONE(tan) MOCK_ONE(asin) MOCK_ONE(acos) MOCK_ONE(atan)
MOCK_ONE(sinh) MOCK_ONE(cosh) MOCK_ONE(tanh) MOCK_ONE(asinh) MOCK_ONE(acosh) MOCK_ONE(atanh)
MOCK_TWO(copysign) MOCK_TWO(pow) MOCK_TWO(hypot) MOCK_TWO(atan2) MOCK_TWO(fmod)
MOCK_TWO(remainder) MOCK_TWO(nextafter) MOCK_TWO(fmin) MOCK_TWO(fmax)
template <class T> static inline T min(T a, T b) { return b < a ? b : a; }
template <class T> static inline T max(T a, T b) { return b > a ? b : a; }
template <class T> static inline T abs(T a) { return a < 0 ? -a : a; }
#define fma __builtin_fma
#define fmaf __builtin_fmaf
static inline double rsqrt(double value) { return 1 / __builtin_sqrtl(value); }
static inline float rsqrtf(float value) { return 1 / sqrt(value); }
