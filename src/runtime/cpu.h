// Which build this is, and which of the wider ones this CPU and its operating system can run.
#pragma once

#if defined(__AVX512F__)
constexpr const char* BUILT_FOR = "avx512";
#elif defined(__AVX2__)
constexpr const char* BUILT_FOR = "avx2";
#else
constexpr const char* BUILT_FOR = "baseline";
#endif

#if defined(__x86_64__) && defined(__GNUC__)
static inline bool runs_avx2() {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
static inline bool runs_avx512() {
    return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}
#elif defined(_M_X64)
#include <intrin.h>
static inline bool has_cpuid_bits(int leaf, int reg, unsigned bits) {
    int regs[4];
    __cpuid(regs, 0);
    if (regs[0] < leaf) return false;
    __cpuidex(regs, leaf, 0);
    return (unsigned(regs[reg]) & bits) == bits;
}
static inline bool runs_avx2() {
    constexpr unsigned FMA_AND_OSXSAVE = 1u << 12 | 1u << 27, AVX2 = 1u << 5, YMM_STATE = 0x6;
    return has_cpuid_bits(1, 2, FMA_AND_OSXSAVE) && has_cpuid_bits(7, 1, AVX2) &&
           (_xgetbv(0) & YMM_STATE) == YMM_STATE;
}
static inline bool runs_avx512() {
    constexpr unsigned F_DQ_BW_VL = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31, ZMM_STATE = 0xE6;
    return runs_avx2() && has_cpuid_bits(7, 1, F_DQ_BW_VL) && (_xgetbv(0) & ZMM_STATE) == ZMM_STATE;
}
#else
static inline bool runs_avx2() { return false; }
static inline bool runs_avx512() { return false; }
#endif
