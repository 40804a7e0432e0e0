// A vector of LANES doubles and the few verbs that the kernels need. The build flags pick the ISA.
// Defining FASTREG_LANES or FASTREG_PLAIN_VEC tests another ISA's tiling on any CPU.
#pragma once
#include <cmath>
#include <cstddef>
#include <cstring>

#ifdef _MSC_VER
// Before 2022, /fp:precise still contracts a·b + c, which would break the error-free sums.
#pragma fp_contract(off)
#endif

#if !defined(__GNUC__)
#define FASTREG_PLAIN_VEC
#define VERB static __forceinline
#else
#define VERB static inline __attribute__((always_inline))
#endif

#if defined(FASTREG_LANES)
constexpr int LANES = FASTREG_LANES;
#elif defined(__AVX512F__)
constexpr int LANES = 8;
#elif defined(__AVX2__)
constexpr int LANES = 4;
#else
constexpr int LANES = 2;
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = LANES == 8 ? 32 : 16;
#endif

#if defined(__FMA__) || defined(__AVX2__) || defined(__aarch64__) || defined(_M_ARM64)
constexpr bool HAS_FMA = true;
#else
constexpr bool HAS_FMA = false;
#endif

#if !defined(FASTREG_LANES) && !defined(FASTREG_PLAIN_VEC)
#if defined(__AVX512F__)
#define X86(name) _mm512_##name
#include <immintrin.h>
#elif defined(__AVX2__)
#define X86(name) _mm256_##name
#include <immintrin.h>
#elif defined(__aarch64__)
#define NEON
#include <arm_neon.h>
#endif
#endif

#define EACH_LANE(expression)                                \
    vec result = {};                                         \
    for (int i = 0; i < LANES; ++i) result[i] = (expression); \
    return result

#ifdef FASTREG_PLAIN_VEC
struct vec {
    double lane[LANES];
    double& operator[](int i) { return lane[i]; }
};
VERB vec operator+(vec a, vec b) { EACH_LANE(a[i] + b[i]); }
VERB vec operator-(vec a, vec b) { EACH_LANE(a[i] - b[i]); }
VERB vec operator*(vec a, vec b) { EACH_LANE(a[i] * b[i]); }
VERB vec operator/(vec a, vec b) { EACH_LANE(a[i] / b[i]); }
VERB vec operator-(vec a) { EACH_LANE(-a[i]); }
VERB void prefetch(const void*) {}
VERB void prefetch_soon(const void*) {}
#else
typedef double vec __attribute__((vector_size(8 * LANES)));
// Into L2, which can wait for many more lines at once than L1; and into L1.
VERB void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
VERB void prefetch_soon(const void* address) { __builtin_prefetch(address, 0, 3); }
#endif

VERB vec load(const double* source) {
    vec result;
    std::memcpy(&result, source, sizeof result);
    return result;
}
VERB void store(double* target, vec value) { std::memcpy(target, &value, sizeof value); }

// a·b + c: rounded once where HAS_FMA, twice elsewhere.
VERB double muladd(double a, double b, double c) { return HAS_FMA ? std::fma(a, b, c) : a * b + c; }

#if defined(X86)
VERB vec splat(double value) { return X86(set1_pd)(value); }
VERB vec muladd(vec a, vec b, vec c) { return X86(fmadd_pd)(a, b, c); }
VERB vec root(vec a) { return X86(sqrt_pd)(a); }
#elif defined(NEON)
VERB vec splat(double value) { return vdupq_n_f64(value); }
VERB vec muladd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
VERB vec root(vec a) { return vsqrtq_f64(a); }
#else
VERB vec splat(double value) { EACH_LANE(value); }
VERB vec muladd(vec a, vec b, vec c) {
    if (!HAS_FMA) return a * b + c;
    EACH_LANE(std::fma(a[i], b[i], c[i]));
}
VERB vec root(vec a) { EACH_LANE(std::sqrt(a[i])); }
#endif

// Keeps the compiler from loading a value again for each of its uses.
VERB vec in_register(vec a) {
#ifdef X86
    asm("" : "+v"(a));
#endif
    return a;
}

// `value` where `test` is above zero, and zero elsewhere.
VERB vec where_positive(vec test, vec value) {
#ifdef FASTREG_PLAIN_VEC
    EACH_LANE(test[i] > 0 ? value[i] : 0.0);
#else
    return test > splat(0) ? value : splat(0);
#endif
}

VERB double sum(vec a) {
    double total = a[0];
    for (int i = 1; i < LANES; ++i) total += a[i];
    return total;
}

#ifdef X86
VERB __m128d load_two(const double* source) { return _mm_loadu_pd(source); }
VERB __m128d load_two(const float* source) {
    return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(source))));
}
template <class Real>
VERB __m256d load_two_rows(const Real* row, std::ptrdiff_t apart) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(load_two(row)), load_two(row + apart), 1);
}
#ifdef __AVX512F__
VERB vec load(const float* source) { return _mm512_cvtps_pd(_mm256_loadu_ps(source)); }
VERB __m256d four_lanes(vec a) {
    return _mm256_add_pd(_mm512_castpd512_pd256(a), _mm512_extractf64x4_pd(a, 1));
}
template <class Real>
VERB vec load_alternate_rows(const Real* row, std::ptrdiff_t pitch) {
    return _mm512_insertf64x4(_mm512_castpd256_pd512(load_two_rows(row, 2 * pitch)),
                              load_two_rows(row + 4 * pitch, 2 * pitch), 1);
}
#else
VERB vec load(const float* source) { return _mm256_cvtps_pd(_mm_loadu_ps(source)); }
VERB __m256d four_lanes(vec a) { return a; }
template <class Real>
VERB vec load_alternate_rows(const Real* row, std::ptrdiff_t pitch) {
    return load_two_rows(row, 2 * pitch);
}
#endif
#else
VERB vec load(const float* source) { EACH_LANE(source[i]); }
#endif

// Two adjacent columns of LANES rows that lie `pitch` elements apart.
template <class Real>
VERB void load_columns(const Real* row, std::ptrdiff_t pitch, vec* first_out, vec* second_out) {
#ifdef X86
    const vec even = load_alternate_rows(row, pitch), odd = load_alternate_rows(row + pitch, pitch);
    *first_out = X86(unpacklo_pd)(even, odd);
    *second_out = X86(unpackhi_pd)(even, odd);
#else
    vec first = {}, second = {};
    for (int i = 0; i < LANES; ++i) first[i] = row[i * pitch], second[i] = row[i * pitch + 1];
    *first_out = first, *second_out = second;
#endif
}

// Columns j and j + 1 of LANES rows that may lie anywhere.
VERB void gather_columns(const double* const* rows, std::ptrdiff_t j, vec* first_out,
                         vec* second_out) {
#ifdef X86
    const auto two_rows = [=](int a, int b) {
        return _mm256_insertf128_pd(_mm256_castpd128_pd256(load_two(rows[a] + j)),
                                    load_two(rows[b] + j), 1);
    };
#ifdef __AVX512F__
    const vec even = _mm512_insertf64x4(_mm512_castpd256_pd512(two_rows(0, 2)), two_rows(4, 6), 1);
    const vec odd = _mm512_insertf64x4(_mm512_castpd256_pd512(two_rows(1, 3)), two_rows(5, 7), 1);
#else
    const vec even = two_rows(0, 2), odd = two_rows(1, 3);
#endif
    *first_out = X86(unpacklo_pd)(even, odd);
    *second_out = X86(unpackhi_pd)(even, odd);
#else
    vec first = {}, second = {};
    for (int i = 0; i < LANES; ++i) first[i] = rows[i][j], second[i] = rows[i][j + 1];
    *first_out = first, *second_out = second;
#endif
}

// totals[0..3] += the sums of a, b, c and d.
VERB void add_sums(double* totals, vec a, vec b, vec c, vec d) {
#ifdef X86
    const __m256d w = four_lanes(a), x = four_lanes(b), y = four_lanes(c), z = four_lanes(d);
    const __m256d ab = _mm256_add_pd(_mm256_unpacklo_pd(w, x), _mm256_unpackhi_pd(w, x));
    const __m256d cd = _mm256_add_pd(_mm256_unpacklo_pd(y, z), _mm256_unpackhi_pd(y, z));
    const __m256d sums =
        _mm256_add_pd(_mm256_blend_pd(ab, cd, 0xC), _mm256_permute2f128_pd(ab, cd, 0x21));
    _mm256_storeu_pd(totals, _mm256_add_pd(_mm256_loadu_pd(totals), sums));
#else
    totals[0] += sum(a), totals[1] += sum(b), totals[2] += sum(c), totals[3] += sum(d);
#endif
}
