// A vector of floats that is as wide as `vec`, and the verbs of the float32 tile.
#pragma once
#include "vec.h"

constexpr int SINGLE_LANES = 2 * LANES;

#ifdef FASTREG_PLAIN_VEC
struct singles {
    float lane[SINGLE_LANES];
    float& operator[](int i) { return lane[i]; }
};
#else
typedef float singles __attribute__((vector_size(8 * LANES)));
#endif

#define EACH_SINGLE(expression)                                      \
    singles result = {};                                             \
    for (int i = 0; i < SINGLE_LANES; ++i) result[i] = (expression); \
    return result

VERB singles load_singles(const float* source) {
    singles result;
    std::memcpy(&result, source, sizeof result);
    return result;
}

#if defined(X86)
VERB singles splat_single(float value) { return X86(set1_ps)(value); }
VERB singles muladd_singles(singles a, singles b, singles c) { return X86(fmadd_ps)(a, b, c); }
#elif defined(NEON)
VERB singles splat_single(float value) { return vdupq_n_f32(value); }
VERB singles muladd_singles(singles a, singles b, singles c) { return vfmaq_f32(c, a, b); }
#elif defined(FASTREG_PLAIN_VEC)
VERB singles splat_single(float value) { EACH_SINGLE(value); }
VERB singles muladd_singles(singles a, singles b, singles c) { EACH_SINGLE(a[i] * b[i] + c[i]); }
#else
VERB singles splat_single(float value) { EACH_SINGLE(value); }
VERB singles muladd_singles(singles a, singles b, singles c) { return a * b + c; }
#endif

// totals[0..SINGLE_LANES) += a, in float64.
VERB void add_widened(double* totals, singles a) {
    float lanes[SINGLE_LANES];
    std::memcpy(lanes, &a, sizeof a);
    store(totals, load(totals) + load(lanes));
    store(totals + LANES, load(totals + LANES) + load(lanes + LANES));
}
