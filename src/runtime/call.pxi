# What one kernel call owns: its scratch memory, its threads and the check for Ctrl-C.
#
# Needs: nothing

cdef enum:
    CACHE_LINE = 64
    LINE = 8  # doubles in a cache line
    # A thread takes some 30 µs to start and join; this many operations take several times that.
    EFFORT_PER_WORKER = 1 << 20
    # A page from calloc that is read and then written faults twice, and interrupts every thread.
    # Clearing more than this at once, though, would keep Ctrl-C waiting.
    EAGER_BYTES = 1 << 25
    # So many addresses are found before any is stored to. Where a CPU may not speculate past a
    # store, as in many clouds, a load waits until every earlier store's address is known.
    SCATTERED = 4


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t multiple) noexcept nogil:
    return ceil_div(a, multiple) * multiple


@cython.final
cdef class Call:
    cdef Watch watch
    cdef vector[void*] allocations
    cdef object on_poll, failure

    def __cinit__(self):
        self.watch.poll = poll_python
        self.watch.context = <void*>self

    def __dealloc__(self):
        cdef void* allocation
        for allocation in self.allocations:
            free(allocation)

    cdef double* scratch(self, int64_t count, bint zeroed=False) except NULL:
        """Return doubles that start on a cache line and last as long as the call."""
        cdef size_t size = count * sizeof(double) + CACHE_LINE
        cdef bint lazily = zeroed and size > EAGER_BYTES
        cdef void* allocation = calloc(size, 1) if lazily else malloc(size)
        if allocation == NULL:
            raise MemoryError(f"fastreg could not allocate {size >> 20} MiB of working memory")
        self.allocations.push_back(allocation)
        prefer_large_pages(allocation, size)
        if zeroed and not lazily:
            memset(allocation, 0, size)
        return <double*>(<char*>allocation + CACHE_LINE - <uintptr_t>allocation % CACHE_LINE)

    cdef int execute(self, Job* job) except -1:
        with nogil:
            run(job[0], self.watch)
        return self.raise_if_interrupted()

    cdef int share(self, void* context, Task work, int64_t tasks, int64_t effort_per_task,
                   int threads) except -1:
        """Run tasks that each write their own results, and so may finish in any order."""
        cdef Job job = Job(context, work, NULL, tasks, 1, effort_per_task, 1, 1)
        assign_workers(&job, threads, 0)
        return self.execute(&job)

    cdef int raise_if_interrupted(self) except -1:
        failure = self.failure
        self.failure = None
        if failure is not None:
            raise failure
        return 0


cdef cpp_bool poll_python(void* context) noexcept with gil:
    cdef Call call = <Call>context
    try:
        PyErr_CheckSignals()
        if call.on_poll is not None:
            call.on_poll()
    except BaseException as failure:
        call.failure = failure
        return True
    return False


cdef void assign_workers(Job* job, int threads, int64_t slot_size) noexcept nogil:
    """Use as many workers as the job can feed, with spare slots so that few wait to commit."""
    cdef double effort = <double>job.effort_per_task * job.tasks_per_round * job.rounds
    job.workers = <int>max(1.0, min(threads, job.tasks_per_round, effort / <int>EFFORT_PER_WORKER))
    job.slots = job.workers
    if job.workers > 1 and slot_size < 1 << 15:
        job.slots *= 4
    elif job.workers > 1 and slot_size < 1 << 23:
        job.slots += job.workers // 2
