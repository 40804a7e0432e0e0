# The C++ headers, as Cython sees them.
from libc.stdint cimport int64_t, uint16_t
from libcpp cimport bool


cdef extern from "simd/vec.h" nogil:
    """
    // Register tiles rely on inlining to turn their loop bounds into constants.
    #undef CYTHON_INLINE
    #ifdef __GNUC__
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #else
    #define CYTHON_INLINE __forceinline
    #endif
    """
    # Declared as a double so that Cython allows arithmetic on it.
    ctypedef double vec
    enum:
        LANES
        REGISTERS
    vec splat(double value)
    vec load(const void* source)
    void store(double* target, vec value)
    vec muladd(vec a, vec b, vec c)
    vec root(vec a)
    vec in_register(vec a)
    vec where_positive(vec test, vec value)
    double lane_sum "sum"(vec a)
    void load_columns(const void* row, Py_ssize_t pitch, vec* first_out, vec* second_out)
    void gather_columns(const double** rows, Py_ssize_t j, vec* first_out, vec* second_out)
    void add_sums(double* totals, vec a, vec b, vec c, vec d)
    void prefetch(const void* address)
    void prefetch_soon(const void* address)


cdef extern from "simd/singles.h" nogil:
    ctypedef float singles
    enum:
        SINGLE_LANES
    singles splat_single(float value)
    singles load_singles(const float* source)
    singles muladd_singles(singles a, singles b, singles c)
    void add_widened(double* totals, singles a)


cdef extern from "simd/halves.h" nogil:
    float from_float16(uint16_t bits)
    float from_bfloat16(uint16_t bits)
    void widen_halves(const void* source, Py_ssize_t count, bool is_brain, float* out)

cdef extern from "simd/twofold.h" nogil:
    cppclass dd:
        double hi, lo
        dd operator+(dd)
        dd operator-(dd)
        dd operator*(dd)
        dd operator/(dd)

    cppclass ddvec:
        vec hi, lo
        ddvec operator+(ddvec)
        ddvec operator-(ddvec)
        ddvec operator*(ddvec)
        ddvec operator/(ddvec)

    dd twofold "twofold<double>"(double hi, double lo)
    ddvec twofold_vec "twofold<vec>"(vec hi, vec lo)
    ddvec exact_sum(vec a, vec b)
    ddvec exact_product(vec a, vec b)
    ddvec biased_step(vec total, vec a, vec b)
    ddvec twofold_root(vec a)
    dd exact_difference(double a, double b)
    dd twofold_sqrt(dd a)
    dd twofold_sum(ddvec a)


cdef extern from "runtime/team.h" nogil:
    cppclass Watch:
        bool (*poll)(void*) noexcept nogil
        void* context
        bool stopped(int worker, int64_t effort)
        void stop()

    cppclass Progress:
        void reach(int64_t mark)
        bool wait_for(int64_t mark, Watch* watch, int worker)

    ctypedef void (*Task)(void* context, int64_t task, int worker, int slot) noexcept nogil

    struct Job:
        void* context
        Task work, commit
        int64_t tasks_per_round, rounds, effort_per_task
        int workers, slots

    void run(const Job& job, Watch& watch) except +


cdef extern from "runtime/pages.h" nogil:
    void prefer_large_pages(void* memory, size_t size)


cdef extern from "runtime/cpu.h" nogil:
    const char* BUILT_FOR
    bool runs_avx2()
    bool runs_avx512()
