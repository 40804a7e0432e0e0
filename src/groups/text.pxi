# Codes for a column of text, read in place through Arrow's C stream interface.
#
# Needs: groups/keys

cdef extern from *:
    """
    struct ArrowSchema {
        const char *format, *name, *metadata;
        int64_t flags, n_children;
        ArrowSchema **children, *dictionary;
        void (*release)(ArrowSchema*);
        void* private_data;
    };
    struct ArrowArray {
        int64_t length, null_count, offset, n_buffers, n_children;
        const void** buffers;
        ArrowArray **children, *dictionary;
        void (*release)(ArrowArray*);
        void* private_data;
    };
    struct ArrowArrayStream {
        int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
        int (*get_next)(ArrowArrayStream*, ArrowArray*);
        const char* (*get_last_error)(ArrowArrayStream*);
        void (*release)(ArrowArrayStream*);
        void* private_data;
    };
    """
    ctypedef struct ArrowSchema:
        const char* format
        void (*release)(ArrowSchema*) noexcept
    ctypedef struct ArrowArray:
        int64_t length, null_count, offset
        const void** buffers
        void (*release)(ArrowArray*) noexcept
    ctypedef struct ArrowArrayStream:
        int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
        int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept

cdef enum:
    # Text this short lies inside a view, and inside a table's entry.
    INLINE_BYTES = 12
    TEXTS_AHEAD = 64

cdef struct Text:
    uint64_t head  # the length and the first four bytes
    uint64_t tail  # the next eight, or the address of a text that is longer
    uint32_t hash
    int32_t code  # plus 1; 0 in an empty entry


cdef inline void read_text(const ArrowArray* array, char layout, int64_t row,
                           Text* text) noexcept nogil:
    cdef const char* data = <const char*>array.buffers[2] if layout != b"v" else <const char*>NULL
    cdef const int32_t* view = <const int32_t*>array.buffers[1] + 4 * row
    cdef const int64_t* long_starts = <const int64_t*>array.buffers[1] + row
    cdef const int32_t* starts = <const int32_t*>array.buffers[1] + row
    cdef uint64_t word, mixed
    cdef int64_t at, length
    if layout == b"v":
        length = view[0]
        if length > INLINE_BYTES:
            data = <const char*>array.buffers[2 + view[2]] + view[3]
    elif layout == b"U":
        data = data + long_starts[0]
        length = long_starts[1] - long_starts[0]
    else:
        data = data + starts[0]
        length = starts[1] - starts[0]
    if layout == b"v" and length <= INLINE_BYTES:
        memcpy(text, view, 16)
    else:
        text.head = <uint32_t>length
        text.tail = 0
        memcpy(<char*>text + 4, data, min(length, <int64_t>INLINE_BYTES))
    mixed = text.head * 0x9E3779B97F4A7C15ULL + (text.tail if length <= INLINE_BYTES else 0)
    if length > INLINE_BYTES:
        text.tail = <uintptr_t>data
        for at from 0 <= at < length by 8:
            memcpy(&word, data + min(at, length - 8), 8)
            mixed = (mixed ^ (mixed >> 32) ^ word) * 0x9E3779B97F4A7C15ULL
    text.hash = <uint32_t>hashed(mixed, 32)


cdef inline Text* find_text(Text* table, uint64_t mask, const Text* text) noexcept nogil:
    """Return a text's entry, or the empty one where it belongs."""
    cdef uint64_t at = text.hash & mask
    cdef uint32_t length = <uint32_t>text.head
    while table[at].code and not (table[at].head == text.head and (
            table[at].tail == text.tail if length <= INLINE_BYTES
            else table[at].hash == text.hash
            and not memcmp(<char*><uintptr_t>table[at].tail, <char*><uintptr_t>text.tail, length))):
        at = (at + 1) & mask
    return table + at


@cython.final
cdef class TextCodes:
    """Entries point into the arrays, so those are kept to the end."""
    cdef vector[ArrowArray] arrays
    cdef Call call
    cdef Text* table
    cdef uint64_t mask
    cdef int64_t count

    def __dealloc__(self):
        for i in range(self.arrays.size()):
            self.arrays[i].release(&self.arrays[i])

    cdef int grow(self) except -1:
        cdef uint64_t i, mask = 4 * self.mask + 3 if self.table else 1023
        cdef Text* table = <Text*>self.call.scratch((mask + 1) * sizeof(Text) // 8, True)
        if self.table:
            for i in range(self.mask + 1):
                if self.table[i].code:
                    find_text(table, mask, self.table + i)[0] = self.table[i]
        self.table = table
        self.mask = mask
        return 0

    cdef void add(self, const ArrowArray* array, char layout, int64_t start, int64_t done,
                  int32_t* codes, int64_t* firsts) noexcept nogil:
        cdef Text texts[TEXTS_AHEAD]
        cdef Text* entry
        cdef const uint8_t* valid = <const uint8_t*>array.buffers[0]
        cdef int64_t i, row, count = min(array.length - start, <int64_t>TEXTS_AHEAD)
        for i in range(count):
            row = array.offset + start + i
            texts[i].code = not (array.null_count and valid) or (valid[row >> 3] >> (row & 7)) & 1
            if texts[i].code:
                read_text(array, layout, row, &texts[i])
                prefetch_soon(self.table + (texts[i].hash & self.mask))
        for i in range(count):
            codes[done + start + i] = -1
            if texts[i].code:
                entry = find_text(self.table, self.mask, &texts[i])
                if not entry.code:
                    firsts[self.count] = done + start + i
                    self.count += 1
                    entry[0] = texts[i]
                    entry.code = <int32_t>self.count
                codes[done + start + i] = entry.code - 1


def hash_text(capsule, int32_t[::1] codes_out, int64_t[::1] firsts_out):
    """Code text as `hash_keys` does, with −1 for a null. Return None if it is not text."""
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef TextCodes found = TextCodes()
    cdef ArrowSchema schema
    cdef ArrowArray array
    cdef int64_t start, done = 0
    if stream.get_schema(stream, &schema):
        return None
    cdef bytes kind = schema.format
    schema.release(&schema)
    if kind not in (b"u", b"U", b"vu"):
        return None
    cdef char layout = kind[0]
    found.call = Call()
    while not stream.get_next(stream, &array) and array.release != NULL:
        found.arrays.push_back(array)
        if done + array.length > codes_out.shape[0]:
            return None
        start = 0
        while start < array.length:
            if 2 * (found.count + TEXTS_AHEAD) > <int64_t>found.mask:
                found.grow()
            found.add(&array, layout, start, done, &codes_out[0], &firsts_out[0])
            start += TEXTS_AHEAD
            if start % KEY_TASK == 0:
                PyErr_CheckSignals()
        done += array.length
    return found.count if done == codes_out.shape[0] else None
