// Memory is mapped afresh, filled with rubbish and followed by a closed page, so that a stray or late access crashes.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "state.h"

constexpr size_t PAGE = 4096, ALIGNMENT = 256, MOST_RUBBISH = 1 << 20;

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

static CUresult allocate(CUcontext context, CUdeviceptr *address, size_t size, bool pinned) {
    if (size > total_memory() - (pinned ? 0 : context->used)) return CUDA_ERROR_OUT_OF_MEMORY;
    size_t open = round_up(size, PAGE);
    void *mapped = mmap(nullptr, open + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    char *mapping = static_cast<char *>(mapped), *start = mapping + open - round_up(size, ALIGNMENT);
    mprotect(mapping, open, PROT_READ | PROT_WRITE);
    madvise(mapping, open, MADV_DONTFORK);
    memset(start, 0xA5, std::min(size, MOST_RUBBISH));
    *address = CUdeviceptr(start);
    state.allocations[*address] = {context, size, pinned, mapping, open + PAGE};
    if (!pinned) context->used += size;
    return CUDA_SUCCESS;
}

static CUresult release(const char *call, CUcontext context, CUdeviceptr address, bool pinned) {
    REQUIRE(state.allocations.count(address));
    Allocation allocation = state.allocations[address];
    REQUIRE(allocation.pinned == pinned && allocation.context == context);
    if (!pinned) context->used -= allocation.size;
    munmap(allocation.mapping, allocation.mapped);
    state.allocations.erase(address);
    return CUDA_SUCCESS;
}

enum class Place { pageable, ours, overrun };

static Place locate(CUdeviceptr address, size_t size) {
    auto after = state.allocations.upper_bound(address);
    if (after == state.allocations.begin()) return Place::pageable;
    const auto &[start, allocation] = *--after;
    if (address >= CUdeviceptr(allocation.mapping + allocation.mapped)) return Place::pageable;
    return address + size <= start + allocation.size ? Place::ours : Place::overrun;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    ENTER(cuMemGetInfo, context);
    *total = total_memory();
    *free = *total - context->used;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER(cuMemAlloc, context);
    REQUIRE(size > 0);
    return allocate(context, address, size, false);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    ENTER(cuMemAllocManaged, context);
    REQUIRE(size > 0 && flags == CU_MEM_ATTACH_GLOBAL);
    return allocate(context, address, size, false);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    ENTER(cuMemHostAlloc, context);
    REQUIRE(size > 0 && flags == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    return allocate(context, reinterpret_cast<CUdeviceptr *>(address), size, true);
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(cuMemFree, context);
    return release(call, context, address, false);
}

CUresult cuMemFreeHost(void *address) {
    ENTER(cuMemFreeHost, context);
    return release(call, context, CUdeviceptr(address), true);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream handle) {
    ENTER(cuMemcpyAsync, context);
    CUstream stream = find_stream(handle);
    REQUIRE_HANDLE(stream);
    Place to = locate(target, size), from = locate(source, size);
    REQUIRE(target && source && to != Place::overrun && from != Place::overrun);
    REQUIRE(target + size <= source || source + size <= target);
    submit(stream, [=](Lock &held) {
        held.unlock();
        memcpy((void *)target, (void *)source, size);
        held.lock();
    });
    // Only pageable memory is sure to have been dealt with on return.
    return to == Place::pageable || from == Place::pageable ? drain(stream, lock) : CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream handle) {
    ENTER(cuMemsetD8Async, context);
    CUstream stream = find_stream(handle);
    REQUIRE_HANDLE(stream);
    REQUIRE(locate(target, size) == Place::ours);
    submit(stream, [=](Lock &) { memset((void *)target, value, size); });
    return CUDA_SUCCESS;
}
