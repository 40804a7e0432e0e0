# A Cholesky factor of the Laplacian that joins one effect's levels through groups.
#
# Eliminating a node joins all its neighbours in pairs. An exact factor stops where that would add
# edges. In a whole one, a random tree with the same expected weights then stands in for the pairs
# (Kyng and Sachdeva, 2016). The sequence of random numbers is fixed, and so is the factor.
#
# Needs: runtime/call

from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

cdef enum:
    EXACT_DEGREE = 3  # Up to here there are no more pairs than neighbours.
    GONE = -1
    MOST_LINKS = 0x7fffffff

ctypedef pair[double, int64_t] Edge  # its weight, and the node at its far end

cdef struct Link:
    double weight
    int32_t end, next

cdef struct Node:
    int32_t first  # of its links, or GONE
    int32_t degree  # It counts repeated edges until they are gathered.
    int32_t queued  # the degree under which it waits, or GONE once it is eliminated
    int32_t place  # in the star, or GONE


@cython.final
cdef class GraphFactor:
    cdef vector[Node] nodes
    cdef vector[Link] links
    cdef vector[vector[int32_t]] waiting  # by degree
    cdef vector[Edge] star, shares
    cdef vector[double] above
    cdef vector[int64_t] order, starts
    cdef double[::1] inverse_pivots
    cdef int64_t spare, least  # the first unused link, and the least degree that may be waiting
    cdef uint64_t random
    cdef bint is_exact

    def __cinit__(self, const int64_t[::1] starts, const int32_t[::1] codes,
                  const double[::1] weights, bint is_exact, double[::1] inverse_pivots_out):
        """Build the factor. `weights` may be None, and the inverse pivots begin as zeros."""
        cdef Call call = Call()
        cdef int64_t group, cell
        cdef bint is_weighted = weights is not None
        self.is_exact = is_exact
        self.inverse_pivots = inverse_pivots_out
        self.spare = GONE
        with nogil:
            self.nodes.resize(inverse_pivots_out.shape[0], Node(GONE, 0, 0, GONE))
            self.links.reserve(2 * codes.shape[0])
            self.shares.reserve(2 * self.nodes.size())
            for group in range(starts.shape[0] - 1):
                for cell in range(starts[group], starts[group + 1]):
                    self.gather(weights[cell] if is_weighted else 1, codes[cell])
                self.settle()
                self.join_star()
                if call.watch.stopped(0, 64):
                    break
            self.eliminate_all(&call.watch)
        call.raise_if_interrupted()

    cdef inline int gather(self, double weight, int64_t end) except -1 nogil:
        """Add an edge to the star, or to the one there that has the same end."""
        if self.nodes[end].place == GONE:
            self.nodes[end].place = self.star.size()
            self.star.push_back(Edge(weight, end))
        else:
            self.star[self.nodes[end].place].first += weight
        return 0

    cdef inline void settle(self) noexcept nogil:
        cdef size_t i
        for i in range(self.star.size()):
            self.nodes[self.star[i].second].place = GONE

    cdef inline int take_star(self, int64_t node) except -1 nogil:
        """Move a node's edges into the star."""
        cdef int64_t at = self.nodes[node].first
        cdef Link link
        while at != GONE:
            link = self.links[at]
            if self.nodes[link.end].queued != GONE:
                self.gather(link.weight, link.end)
            self.links[at].next = self.spare
            self.spare = at
            at = link.next
        self.settle()
        self.nodes[node].first = GONE
        self.nodes[node].degree = 0
        return 0

    cdef inline int attach(self, int64_t node, double weight, int64_t end) except -1 nogil:
        cdef int64_t at = self.spare
        cdef Link link = Link(weight, end, self.nodes[node].first)
        if at == GONE:
            at = self.links.size()
            if at == MOST_LINKS:
                with gil:
                    raise MemoryError("the effects' graph has over a billion edges to factor")
            self.links.push_back(link)
        else:
            self.spare = self.links[at].next
            self.links[at] = link
        self.nodes[node].first = at
        self.nodes[node].degree += 1
        return 0

    cdef inline int join(self, int64_t i, int64_t j, double weight) except -1 nogil:
        if weight > 0:
            self.attach(self.star[i].second, weight, self.star[j].second)
            self.attach(self.star[j].second, weight, self.star[i].second)
        return 0

    cdef int join_star(self) except -1 nogil:
        cdef int64_t i, j, count = self.star.size()
        cdef double total = 0
        cdef double* above
        if self.is_exact or count <= EXACT_DEGREE:
            for i in range(count):
                total += self.star[i].first
            for i in range(count):
                for j in range(i + 1, count):
                    self.join(i, j, self.star[i].first * (self.star[j].first / total))
            self.star.clear()
            return 0
        sort(self.star.begin(), self.star.end())
        # above[i] is the weight of the i heaviest.
        self.above.assign(count + 1, 0)
        above = self.above.data()
        for i in range(count):
            above[i + 1] = above[i] + self.star[count - 1 - i].first
        for i in range(count - 1):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            j = lower_bound(above + 1, above + count - 1 - i,
                            above[count - 1 - i] * ((self.random >> 11) / 2.0 ** 53)) - above
            self.join(i, count - j, self.star[i].first * (above[count - 1 - i] / above[count]))
        self.star.clear()
        return 0

    cdef inline int enqueue(self, int64_t node) except -1 nogil:
        cdef int64_t degree = self.nodes[node].degree
        self.nodes[node].queued = degree
        # Repeated edges can hide that a node has few neighbours, but seldom many do.
        if self.is_exact and degree > 2 * EXACT_DEGREE:
            return 0
        if degree >= <int64_t>self.waiting.size():
            self.waiting.resize(degree + 1)
        self.waiting[degree].push_back(node)
        self.least = min(self.least, degree)
        return 0

    cdef int eliminate_all(self, Watch* watch) except -1 nogil:
        """Eliminate the node of least degree first."""
        cdef int64_t node, degree
        for node in range(<int64_t>self.nodes.size()):
            self.enqueue(node)
        self.starts.push_back(0)
        while self.least < <int64_t>self.waiting.size():
            if self.waiting[self.least].empty():
                self.least += 1
                continue
            node = self.waiting[self.least].back()
            self.waiting[self.least].pop_back()
            if self.nodes[node].queued != self.least:
                continue
            if watch.stopped(0, 64 * (1 + self.least)):
                break
            self.take_star(node)
            degree = self.star.size()
            if degree <= EXACT_DEGREE or (degree <= self.least and not self.is_exact):
                self.eliminate(node)
                continue
            while not self.star.empty():
                self.attach(node, self.star.back().first, self.star.back().second)
                self.star.pop_back()
            self.nodes[node].queued = degree
            if not self.is_exact:
                self.enqueue(node)
        return 0

    cdef int eliminate(self, int64_t node) except -1 nogil:
        """Eliminate the node whose edges are in the star."""
        cdef size_t i, first = self.shares.size()
        cdef double pivot = 0
        cdef int64_t other
        self.nodes[node].queued = GONE
        if self.star.empty():
            return 0
        for i in range(self.star.size()):
            pivot += self.star[i].first
        for i in range(self.star.size()):
            self.shares.push_back(Edge(self.star[i].first / pivot, self.star[i].second))
            self.nodes[self.star[i].second].degree -= 1
        self.order.push_back(node)
        self.inverse_pivots[node] = 1 / pivot
        self.starts.push_back(self.shares.size())
        self.join_star()
        for i in range(first, self.shares.size()):
            other = self.shares[i].second
            if 0 <= self.nodes[other].degree < self.nodes[other].queued:
                self.enqueue(other)
        return 0

    def most_edges(self):
        return self.links.size() // 2

    def take_edges(self, int32_t[:, ::1] ends_out, double[::1] weights_out):
        """Write the edges that an exact factor has left, and return their count."""
        cdef int64_t node, count = 0
        cdef size_t i
        with nogil:
            for node in range(<int64_t>self.nodes.size()):
                self.take_star(node)
                self.nodes[node].queued = GONE
                for i in range(self.star.size()):
                    ends_out[count, 0] = node
                    ends_out[count, 1] = self.star[i].second
                    weights_out[count] = self.star[i].first
                    count += 1
                self.star.clear()
        return count

    def forward(self, double[:, ::1] values):
        """Share each eliminated level's row among its neighbours, in place."""
        cdef int64_t step, entry, j, width = values.shape[1]
        cdef double* own
        cdef double* other
        cdef double share
        with nogil:
            for step in range(<int64_t>self.order.size()):
                own = &values[self.order[step], 0]
                for entry in range(self.starts[step], self.starts[step + 1]):
                    share = self.shares[entry].first
                    other = &values[self.shares[entry].second, 0]
                    for j in range(width):
                        other[j] += share * own[j]

    def backward(self, double[:, ::1] values):
        """Add to each eliminated level's row the mean of its neighbours', in place."""
        cdef int64_t step, entry, j, width = values.shape[1]
        cdef double* own
        cdef double* other
        cdef double share
        with nogil:
            for step in range(<int64_t>self.order.size() - 1, -1, -1):
                own = &values[self.order[step], 0]
                for entry in range(self.starts[step], self.starts[step + 1]):
                    share = self.shares[entry].first
                    other = &values[self.shares[entry].second, 0]
                    for j in range(width):
                        own[j] += share * other[j]
