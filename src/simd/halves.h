// The two 16-bit floats, widened exactly.
#pragma once
#include <cstdint>

#include "vec.h"

VERB float float_of_bits(uint32_t bits) {
    float value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

VERB float from_bfloat16(uint16_t bits) { return float_of_bits(uint32_t(bits) << 16); }

// It makes no subnormal float on the way, since those are slow, and may be flushed to zero.
VERB float from_float16(uint16_t bits) {
    const uint32_t exponent = bits & 0x7C00, size = uint32_t(bits & 0x7FFF) << 13;
    const uint32_t bias = exponent == 0x7C00 ? 224 : 112 + (exponent == 0);
    const float value = float_of_bits(size + (bias << 23)) - (exponent == 0 ? 0x1p-14f : 0.0f);
    return bits & 0x8000 ? -value : value;
}

VERB void widen_halves(const void* source, std::ptrdiff_t count, bool is_brain, float* out) {
    const auto bits = [=](std::ptrdiff_t i) {
        uint16_t value;
        std::memcpy(&value, static_cast<const char*>(source) + 2 * i, sizeof value);
        return value;
    };
    std::ptrdiff_t i = 0;
    if (is_brain) {
        for (; i < count; ++i) out[i] = from_bfloat16(bits(i));
    }
#ifdef X86
    for (; i + 8 <= count; i += 8) {
        const void* eight = static_cast<const char*>(source) + 2 * i;
        _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(eight))));
    }
#endif
    for (; i < count; ++i) out[i] = from_float16(bits(i));
}
