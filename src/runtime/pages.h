// Large pages for large working memory, which then takes far fewer faults and TLB misses.
#pragma once
#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>

// Only a hint, for the large pages that lie wholly inside the allocation.
static inline void prefer_large_pages(void* memory, std::size_t size) {
    constexpr std::uintptr_t PAGE = 2 << 20;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(memory);
    const std::uintptr_t first = (start + PAGE - 1) / PAGE * PAGE;
    const std::uintptr_t end = (start + size) / PAGE * PAGE;
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}
#else
static inline void prefer_large_pages(void*, std::size_t) {}
#endif
