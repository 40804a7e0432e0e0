// Double-double arithmetic: a value held as hi + lo, good to about 32 digits.
#pragma once
#include "vec.h"

template <class T>
struct Twofold {
    T hi, lo;
};
typedef Twofold<double> dd;
typedef Twofold<vec> ddvec;

template <class T>
VERB Twofold<T> twofold(T hi, T lo) { return {hi, lo}; }

// a + b, exactly (Knuth).
template <class T>
VERB Twofold<T> exact_sum(T a, T b) {
    const T hi = a + b, b_part = hi - a;
    return {hi, (a - (hi - b_part)) + (b - b_part)};
}

template <class T>
VERB Twofold<T> renormalised(T large, T small) {
    const T hi = large + small;
    return {hi, small - (hi - large)};
}

VERB double times_splitter(double a) { return a * 134217729.0; }  // 2²⁷ + 1
VERB vec times_splitter(vec a) { return a * splat(134217729.0); }

template <class T>
VERB Twofold<T> halves(T a) {
    const T spread = times_splitter(a), hi = spread - (spread - a);
    return {hi, a - hi};
}

// a·b, exactly (by Dekker's split where there is no FMA).
template <class T>
VERB Twofold<T> exact_product(T a, T b) {
    const T hi = a * b;
    if (HAS_FMA) return {hi, muladd(a, b, -hi)};
    const Twofold<T> x = halves(a), y = halves(b);
    return {hi, ((x.hi * y.hi - hi) + x.hi * y.lo + x.lo * y.hi) + x.lo * y.lo};
}

// total + a·b and its rounding error, in three operations. The caller keeps `total` biased, so
// that one product cannot halve or double it.
VERB ddvec biased_step(vec total, vec a, vec b) {
    const vec next = muladd(a, b, total);
    if (HAS_FMA) return {next, muladd(a, b, total - next)};
    const ddvec product = exact_product(a, b);
    return {next, ((total - next) + product.hi) + product.lo};
}

template <class T>
VERB Twofold<T> operator+(Twofold<T> a, Twofold<T> b) {
    const Twofold<T> total = exact_sum(a.hi, b.hi);
    return exact_sum(total.hi, total.lo + (a.lo + b.lo));
}

template <class T>
VERB Twofold<T> operator-(Twofold<T> a, Twofold<T> b) { return a + Twofold<T>{-b.hi, -b.lo}; }

template <class T>
VERB Twofold<T> operator*(Twofold<T> a, Twofold<T> b) {
    const Twofold<T> product = exact_product(a.hi, b.hi);
    return renormalised(product.hi, muladd(a.hi, b.lo, muladd(a.lo, b.hi, product.lo)));
}

VERB ddvec operator/(ddvec a, ddvec b) {
    const vec first = a.hi / b.hi;
    return renormalised(first, (a - b * ddvec{first, splat(0)}).hi / b.hi);
}

VERB dd operator/(dd a, dd b) {
    const double first = a.hi / b.hi;
    return renormalised(first, (a - b * dd{first, 0}).hi / b.hi);
}

// √a, for a ≥ 0.
VERB ddvec twofold_root(vec a) {
    const vec hi = root(a);
    const ddvec square = exact_product(hi, hi);
    return {hi, where_positive(hi, ((a - square.hi) - square.lo) / (hi + hi))};
}

VERB dd exact_difference(double a, double b) { return exact_sum(a, -b); }

VERB dd twofold_sqrt(dd a) {
    const double hi = std::sqrt(a.hi);
    return renormalised(hi, (a - exact_product(hi, hi)).hi / (hi + hi));
}

VERB dd twofold_sum(ddvec a) {
    dd total = {a.hi[0], sum(a.lo)};
    for (int i = 1; i < LANES; ++i) {
        const dd step = exact_sum<double>(total.hi, a.hi[i]);
        total = {step.hi, total.lo + step.lo};
    }
    return exact_sum(total.hi, total.lo);
}
