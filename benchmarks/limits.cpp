// The two limits of a fit on this machine: reading memory, and fused multiply-adds.
// limits.py compiles it for the host CPU. It shares no code with the kernels that it judges.
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr int LANES = 8;
#elif defined(__AVX__)
constexpr int LANES = 4;
#else
constexpr int LANES = 2;
#endif
typedef double vec __attribute__((vector_size(8 * LANES)));

template <class Work>
static double on_threads(int threads, Work work) {
    std::vector<double> results(threads);
    std::vector<std::thread> team;
    for (int t = 1; t < threads; ++t) team.emplace_back([&, t] { results[t] = work(t); });
    double total = work(0);
    for (auto& thread : team) thread.join();
    for (double result : results) total += result;
    return total;
}

template <int STREAMS>
static double read_streams(const double* data, int64_t size, int64_t ahead) {
    const int64_t length = size / STREAMS / 8 * 8;
    vec sums[STREAMS] = {};
    for (int64_t i = 0; i < length; i += 8)
        for (int s = 0; s < STREAMS; ++s) {
            if (ahead) __builtin_prefetch(data + s * length + i + ahead);
            vec line[8 / LANES];
            for (int v = 0; v < 8 / LANES; ++v)
                std::memcpy(&line[v], data + s * length + i + v * LANES, sizeof(vec));
            for (int v = 1; v < 8 / LANES; ++v) line[0] += line[v];
            sums[s] += line[0];
        }
    double total = 0;
    for (const vec& sum : sums)
        for (int lane = 0; lane < LANES; ++lane) total += sum[lane];
    for (int64_t i = length * STREAMS; i < size; ++i) total += data[i];
    return total;
}

// The sum of an array. The best count of streams and prefetch distance vary by CPU.
extern "C" double read_once(const double* data, int64_t size, int threads, int streams, int ahead) {
    const auto read = streams == 1 ? read_streams<1> : streams == 4 ? read_streams<4> : read_streams<8>;
    return on_threads(threads, [=](int t) {
        const int64_t start = size * t / threads, stop = size * (t + 1) / threads;
        return read(data + start, stop - start, ahead);
    });
}

// `count` multiply-adds in all, on independent registers.
extern "C" double multiply_add(int64_t count, int threads, double factor) {
    constexpr int CHAINS = 12;
    return on_threads(threads, [=](int) {
        vec chains[CHAINS];
        for (int c = 0; c < CHAINS; ++c) chains[c] = vec{} + double(c);
        const vec scale = vec{} + factor;
        for (int64_t i = count / (threads * CHAINS * LANES); i > 0; --i)
            for (int c = 0; c < CHAINS; ++c) chains[c] = chains[c] * scale + scale;
        double total = 0;
        for (int c = 0; c < CHAINS; ++c) total += chains[c][0];
        return total;
    });
}
