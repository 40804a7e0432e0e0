# An approximate Cholesky factor of the Laplacian that joins one effect's levels through groups.
#
# Eliminating a node joins all its neighbours in pairs. Here a random tree with the same expected
# weights stands in for those pairs (Kyng and Sachdeva, 2016), so the graph never grows. The
# sequence of random numbers is fixed, and so is the factor.
#
# Needs: runtime/call

from libcpp.algorithm cimport sort
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair

cdef enum:
    EXACT_DEGREE = 3  # Up to here there are no more pairs than neighbours.

ctypedef pair[double, int64_t] Edge  # its weight, and the node at its far end


@cython.final
cdef class GraphFactor:
    cdef vector[vector[Edge]] edges
    cdef vector[Edge] star, shares
    cdef vector[double] above, pivots
    cdef vector[int64_t] places, degrees, order, starts
    cdef uint64_t random

    def __cinit__(self, const int64_t[::1] starts, const int32_t[::1] codes,
                  const double[::1] weights, int64_t levels):
        """Build the factor. `weights` may be None."""
        cdef Call call = Call()
        cdef int64_t group, cell
        cdef bint is_weighted = weights is not None
        self.edges.resize(levels)
        self.places.resize(levels, -1)
        self.degrees.resize(levels, 0)
        with nogil:
            for group in range(starts.shape[0] - 1):
                for cell in range(starts[group], starts[group + 1]):
                    self.gather(Edge(weights[cell] if is_weighted else 1, codes[cell]))
                self.settle()
                self.join_star()
                if call.watch.stopped(0, 64):
                    break
            self.eliminate_all(&call.watch)
        call.raise_if_interrupted()
        self.edges.clear()

    cdef int gather(self, Edge edge) except -1 nogil:
        """Add an edge to the star, or to the one there that has the same end."""
        if self.places[edge.second] < 0:
            self.places[edge.second] = self.star.size()
            self.star.push_back(edge)
        else:
            self.star[self.places[edge.second]].first += edge.first
        return 0

    cdef void settle(self) noexcept nogil:
        cdef size_t i
        for i in range(self.star.size()):
            self.places[self.star[i].second] = -1

    cdef int link(self, int64_t a, int64_t b, double weight) except -1 nogil:
        if weight > 0:
            self.edges[a].push_back(Edge(weight, b))
            self.edges[b].push_back(Edge(weight, a))
            self.degrees[a] += 1
            self.degrees[b] += 1
        return 0

    cdef int join_star(self) except -1 nogil:
        cdef int64_t i, j, count = self.star.size()
        cdef double* above
        sort(self.star.begin(), self.star.end())
        # above[i] is the weight of the i heaviest.
        self.above.assign(count + 1, 0)
        above = self.above.data()
        for i in range(count):
            above[i + 1] = above[i] + self.star[count - 1 - i].first
        for i in range(count - 1):
            if count <= EXACT_DEGREE:
                for j in range(i + 1, count):
                    self.link(self.star[i].second, self.star[j].second,
                              self.star[i].first * (self.star[j].first / above[count]))
                continue
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            j = lower_bound(above + 1, above + count - 1 - i,
                            above[count - 1 - i] * ((self.random >> 11) / 2.0 ** 53)) - above
            self.link(self.star[i].second, self.star[count - j].second,
                      self.star[i].first * (above[count - 1 - i] / above[count]))
        self.star.clear()
        return 0

    cdef int eliminate_all(self, Watch* watch) except -1 nogil:
        """Eliminate the node of least degree first.

        A degree counts repeated edges until it is used.
        """
        cdef int64_t node, other, levels = self.edges.size(), degree, key
        cdef size_t i, first
        cdef double pivot
        cdef priority_queue[int64_t] queue
        cdef vector[int64_t] queued = self.degrees  # −1 once a node is gone
        cdef vector[Edge] nothing
        for node in range(levels):
            queue.push(-(queued[node] * levels + node))
        self.starts.push_back(0)
        while not queue.empty():
            key = -queue.top()
            queue.pop()
            node = key % levels
            if key // levels != queued[node]:
                continue
            if watch.stopped(0, 64 * (1 + self.edges[node].size())):
                break
            for i in range(self.edges[node].size()):
                if queued[self.edges[node][i].second] >= 0:
                    self.gather(self.edges[node][i])
            self.settle()
            degree = self.star.size()
            if degree > max(queued[node], <int64_t>EXACT_DEGREE):
                queued[node] = self.degrees[node] = degree
                queue.push(-(degree * levels + node))
                self.edges[node] = self.star
                self.star.clear()
                continue
            queued[node] = -1
            pivot = 0
            first = self.shares.size()
            nothing = vector[Edge]()
            self.edges[node].swap(nothing)
            for i in range(self.star.size()):
                pivot += self.star[i].first
            for i in range(self.star.size()):
                self.shares.push_back(Edge(self.star[i].first / pivot, self.star[i].second))
                self.degrees[self.star[i].second] -= 1
            self.order.push_back(node)
            self.pivots.push_back(pivot)
            self.starts.push_back(self.shares.size())
            self.join_star()
            for i in range(first, self.shares.size()):
                other = self.shares[i].second
                if 0 <= self.degrees[other] < queued[other]:
                    queued[other] = self.degrees[other]
                    queue.push(-(queued[other] * levels + other))
        return 0

    def solve(self, double[:, ::1] values):
        """Solve in place. The last level of each component is held at zero."""
        cdef int64_t step, entry, j, width = values.shape[1], steps = self.order.size()
        cdef double* own
        cdef double* other
        cdef double share
        with nogil:
            for step in range(steps):
                own = &values[self.order[step], 0]
                for entry in range(self.starts[step], self.starts[step + 1]):
                    share = self.shares[entry].first
                    other = &values[self.shares[entry].second, 0]
                    for j in range(width):
                        other[j] += share * own[j]
                share = 1 / self.pivots[step] if self.pivots[step] else 0
                for j in range(width):
                    own[j] *= share
            for step in range(steps - 1, -1, -1):
                own = &values[self.order[step], 0]
                for entry in range(self.starts[step], self.starts[step + 1]):
                    share = self.shares[entry].first
                    other = &values[self.shares[entry].second, 0]
                    for j in range(width):
                        own[j] += share * other[j]
