// A strict mock of the part of cuBLAS that manycore calls, over the mock driver, whose memory is the host's.
// It waits for the handle's stream and then multiplies at once. A misuse ends the process.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <complex>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <library_types.h>
#include <set>
#include <utility>

#define REQUIRE(rule) \
    if (!(rule)) fprintf(stderr, "%s needs %s\n", __func__, #rule), abort()

using Number = std::complex<double>;

struct Handle {
    CUcontext context;
    CUstream stream = nullptr;
    int math_mode = 0;
};

static std::set<Handle *> handles;
static int created, next_status;

template <class Function> static Function *driver(const char *name) {
    auto find = (decltype(cuGetProcAddress) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    void *function;
    find(name, &function, 12000, 0, nullptr);
    return (Function *)function;
}

static CUcontext current_context() {
    CUcontext context;
    driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&context);
    return context;
}

static bool is_usable(Handle *handle) { return handles.count(handle) && handle->context == current_context(); }

static Number load(const void *array, cudaDataType type, int64_t i) {
    switch (type) {
    case CUDA_R_16F: return double(((_Float16 *)array)[i]);
    case CUDA_R_32F: return ((float *)array)[i];
    case CUDA_R_64F: return ((double *)array)[i];
    case CUDA_C_32F: return ((std::complex<float> *)array)[i];
    case CUDA_C_64F: return ((Number *)array)[i];
    default:
        REQUIRE(type == CUDA_R_16BF);
        float wide;
        uint32_t bits = uint32_t(((uint16_t *)array)[i]) << 16;
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    }
}

static void store(void *array, cudaDataType type, int64_t i, Number value) {
    float narrow = value.real();
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    switch (type) {
    case CUDA_R_16F: ((_Float16 *)array)[i] = narrow; break;
    case CUDA_R_32F: ((float *)array)[i] = narrow; break;
    case CUDA_R_64F: ((double *)array)[i] = value.real(); break;
    case CUDA_C_32F: ((std::complex<float> *)array)[i] = value; break;
    case CUDA_C_64F: ((Number *)array)[i] = value; break;
    default: ((uint16_t *)array)[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
}

extern "C" {

int mock_created() { return created; }
int mock_live() { return handles.size(); }
void mock_fail(int status) { next_status = status; }

const char *cublasGetStatusName(int status) { return status == 13 ? "CUBLAS_STATUS_EXECUTION_FAILED" : "another"; }

int cublasCreate_v2(Handle **handle) {
    REQUIRE(current_context());
    handles.insert(*handle = new Handle{current_context()});
    created++;
    return 0;
}

int cublasDestroy_v2(Handle *handle) {
    REQUIRE(is_usable(handle));
    handles.erase(handle);
    return 0;
}

int cublasSetStream_v2(Handle *handle, CUstream stream) {
    REQUIRE(is_usable(handle));
    handle->stream = stream;
    return 0;
}

int cublasSetMathMode(Handle *handle, int mode) {
    REQUIRE(is_usable(handle));
    handle->math_mode = mode;
    return 0;
}

int cublasGemmStridedBatchedEx(Handle *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha,
                               const void *a, cudaDataType a_type, int lda, long long a_stride, const void *b,
                               cudaDataType b_type, int ldb, long long b_stride, const void *beta, void *c,
                               cudaDataType c_type, int ldc, long long c_stride, int count, int compute, int algorithm) {
    bool is_half = a_type == CUDA_R_16F || a_type == CUDA_R_16BF;
    cudaDataType scale_type = is_half ? CUDA_R_32F : a_type;
    REQUIRE(is_usable(handle) && handle->math_mode == 16 && algorithm == -1);
    REQUIRE((turn_a == 0 || turn_a == 1) && (turn_b == 0 || turn_b == 1) && std::min({m, n, k, count}) >= 0);
    REQUIRE(lda >= std::max(1, turn_a ? k : m) && ldb >= std::max(1, turn_b ? n : k) && ldc >= std::max(1, m));
    REQUIRE(a_type == b_type && (c_type == a_type || c_type == scale_type));
    REQUIRE(compute == (scale_type == CUDA_R_64F || scale_type == CUDA_C_64F ? 70 : 68));
    if (int status = std::exchange(next_status, 0)) return status;
    REQUIRE(driver<decltype(cuStreamSynchronize)>("cuStreamSynchronize")(handle->stream) == CUDA_SUCCESS);
    Number scale = load(alpha, scale_type, 0), keep = load(beta, scale_type, 0);
    for (int64_t matrix = 0; matrix < count; matrix++)
        for (int64_t j = 0; j < n; j++)
            for (int64_t i = 0; i < m; i++) {
                Number total = 0;
                for (int64_t l = 0; l < k; l++)
                    total += load(a, a_type, matrix * a_stride + (turn_a ? l + i * lda : i + l * lda)) *
                             load(b, b_type, matrix * b_stride + (turn_b ? j + l * ldb : l + j * ldb));
                int64_t place = matrix * c_stride + i + j * ldc;
                store(c, c_type, place, scale * total + (keep == 0.0 ? 0 : keep * load(c, c_type, place)));
            }
    return 0;
}
}
