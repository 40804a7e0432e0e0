# Codes for a column of text, read in place through Arrow's C stream interface.
#
# The rows come in waves. Every thread looks a wave's texts up, and one then adds those that are
# new,
# so the codes are in the order of first appearance for any count of threads.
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
    TEXT_TASK = 1 << 13
    LONGEST_WAVE = 1 << 20
    UNKNOWN_TEXT = -2
    SPARSE_TEXTS = 1 << 13

cdef struct Text:
    uint64_t head  # the length and the first four bytes
    uint64_t tail  # the next eight, or the address of a text that is longer
    uint32_t hash
    int32_t code  # plus 1; 0 in an empty entry


cdef inline void read_first_bytes(const char* data, int64_t length, Text* text) noexcept nogil:
    """Lay a text's start out as a view does, by loads of a fixed size that stay inside it."""
    cdef uint32_t first = 0, second = 0, last = 0
    cdef int64_t i
    text.tail = 0
    if length < 4:
        for i in range(length):
            first |= <uint32_t><uint8_t>data[i] << (8 * i)
    else:
        memcpy(&first, data, 4)
        memcpy(&last, data + length - 4, 4)
        if 8 <= length <= INLINE_BYTES:
            memcpy(&second, data + 4, 4)
            text.tail = second | (<uint64_t>last >> (8 * (INLINE_BYTES - length))) << 32
        elif length < 8:
            text.tail = <uint64_t>last >> (8 * (8 - length))
    text.head = <uint32_t>length | <uint64_t>first << 32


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
        read_first_bytes(data, length, text)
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


cdef struct TextPiece:
    # Some rows of one array, and the place of the first among all the rows.
    const ArrowArray* array
    int64_t start, count, place, n_unknown

cdef struct TextWave:
    TextPiece* pieces
    Text* table
    uint64_t mask
    char layout
    int32_t* codes


cdef inline bint is_null(const ArrowArray* array, int64_t row) noexcept nogil:
    cdef const uint8_t* valid = <const uint8_t*>array.buffers[0]
    return array.null_count != 0 and valid != NULL and not (valid[row >> 3] >> (row & 7)) & 1


cdef void look_up_texts(void* context, int64_t task, int worker, int slot) noexcept nogil:
    cdef TextWave wave = (<TextWave*>context)[0]  # A copy, which no store can alias.
    cdef TextPiece piece = wave.pieces[task]
    cdef Text texts[TEXTS_AHEAD]
    cdef int64_t done, count, i, row
    cdef int32_t code
    for done from 0 <= done < piece.count by TEXTS_AHEAD:
        count = min(piece.count - done, <int64_t>TEXTS_AHEAD)
        for i in range(count):
            row = piece.array.offset + piece.start + done + i
            texts[i].code = not is_null(piece.array, row)
            if texts[i].code:
                read_text(piece.array, wave.layout, row, &texts[i])
                prefetch_soon(wave.table + (texts[i].hash & wave.mask))
        for i in range(count):
            code = -1
            if texts[i].code:
                code = find_text(wave.table, wave.mask, &texts[i]).code - 1
                if code < 0:
                    code = UNKNOWN_TEXT
                    piece.n_unknown += 1
            wave.codes[piece.place + done + i] = code
    wave.pieces[task].n_unknown = piece.n_unknown


@cython.final
cdef class TextCodes:
    """Entries point into the arrays, so those are kept to the end."""

    cdef vector[ArrowArray] arrays
    cdef Call call
    cdef TextWave wave
    cdef int64_t count

    def __dealloc__(self):
        for i in range(self.arrays.size()):
            self.arrays[i].release(&self.arrays[i])

    cdef int grow(self) except -1:
        cdef uint64_t i, mask = 4 * self.wave.mask + 3 if self.wave.table else 1023
        cdef Text* table = <Text*>self.call.scratch((mask + 1) * sizeof(Text) // 8, True)
        if self.wave.table:
            for i in range(self.wave.mask + 1):
                if self.wave.table[i].code:
                    find_text(table, mask, self.wave.table + i)[0] = self.wave.table[i]
        self.wave.table = table
        self.wave.mask = mask
        return 0

    cdef int add_unknown(self, const TextPiece* piece, int64_t* firsts) except -1:
        cdef Text texts[TEXTS_AHEAD]
        cdef int64_t places[TEXTS_AHEAD]
        cdef Text* entry
        cdef int64_t i, count, row = 0, left = piece.n_unknown
        # A sparse table has few collisions, whose branches cost more than its cache misses do.
        cdef int64_t room = 8 if self.count < SPARSE_TEXTS else 2
        while left:
            if room * (self.count + TEXTS_AHEAD) > <int64_t>self.wave.mask:
                self.grow()
            count = min(left, <int64_t>TEXTS_AHEAD)
            for i in range(count):
                while self.wave.codes[piece.place + row] != UNKNOWN_TEXT:
                    row += 1
                read_text(piece.array, self.wave.layout, piece.array.offset + piece.start + row,
                          &texts[i])
                prefetch_soon(self.wave.table + (texts[i].hash & self.wave.mask))
                places[i] = piece.place + row
                row += 1
            for i in range(count):
                entry = find_text(self.wave.table, self.wave.mask, &texts[i])
                if not entry.code:
                    firsts[self.count] = places[i]
                    self.count += 1
                    entry[0] = texts[i]
                    entry.code = <int32_t>self.count
                self.wave.codes[places[i]] = entry.code - 1
            left -= count
        return 0

    cdef int code_all(self, int threads, int64_t* firsts) except -1:
        cdef vector[TextPiece] pieces
        cdef int64_t start, count, k, done = 0, place = 0
        for k in range(<int64_t>self.arrays.size()):
            for start from 0 <= start < self.arrays[k].length by TEXT_TASK:
                count = min(self.arrays[k].length - start, <int64_t>TEXT_TASK)
                pieces.push_back(TextPiece(&self.arrays[k], start, count, place, 0))
                place += count
        self.grow()
        while done < <int64_t>pieces.size():
            count = min(1 + done // 2, <int64_t>LONGEST_WAVE // TEXT_TASK,
                        <int64_t>pieces.size() - done)
            self.wave.pieces = &pieces[done]
            self.call.share(&self.wave, look_up_texts, count, 64 * TEXT_TASK, threads)
            for k in range(count):
                self.add_unknown(self.wave.pieces + k, firsts)
            PyErr_CheckSignals()
            done += count
        return 0


def hash_text(capsule, int threads, int32_t[::1] codes_out, int64_t[::1] firsts_out):
    """Code text as `hash_keys` does, with −1 for a null. Return None if it is not text."""
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef TextCodes found = TextCodes()
    cdef ArrowSchema schema
    cdef ArrowArray array
    cdef int64_t rows = 0
    if stream.get_schema(stream, &schema):
        return None
    cdef bytes kind = schema.format
    schema.release(&schema)
    if kind not in (b"u", b"U", b"vu"):
        return None
    while not stream.get_next(stream, &array) and array.release != NULL:
        found.arrays.push_back(array)
        rows += array.length
    if rows != codes_out.shape[0]:
        return None
    found.call = Call()
    found.wave.layout = kind[0]
    found.wave.codes = &codes_out[0]
    found.code_all(threads, &firsts_out[0])
    return found.count
