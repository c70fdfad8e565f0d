// Memory is mapped afresh, filled with rubbish and followed by a closed page, so that a stray or late access crashes.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "state.h"

constexpr size_t PAGE = 4096, ALIGNMENT = 256, MOST_RUBBISH = 1 << 20;

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

Result allocate(Call &call, void *address_out, size_t size, bool pinned) {
    REQUIRE(size > 0);
    Context *context = call.context;
    if (size > total_memory() - (pinned ? 0 : context->used)) return OUT_OF_MEMORY;
    size_t open = round_up(size, PAGE);
    void *mapped = mmap(nullptr, open + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return OUT_OF_MEMORY;
    char *mapping = static_cast<char *>(mapped), *start = mapping + open - round_up(size, ALIGNMENT);
    mprotect(mapping, open, PROT_READ | PROT_WRITE);
    madvise(mapping, open, MADV_DONTFORK);
    memset(start, 0xA5, std::min(size, MOST_RUBBISH));
    memcpy(address_out, &start, sizeof start);
    state.allocations[uintptr_t(start)] = {context, size, pinned, mapping, open + PAGE};
    if (!pinned) context->used += size;
    return SUCCESS;
}

Result release(Call &call, uintptr_t address, bool pinned) {
    Context *context = call.context;
    REQUIRE(state.allocations.count(address));
    Allocation allocation = state.allocations[address];
    REQUIRE(allocation.pinned == pinned && allocation.context == context);
    if (!pinned) context->used -= allocation.size;
    munmap(allocation.mapping, allocation.mapped);
    state.allocations.erase(address);
    return SUCCESS;
}

enum class Place { pageable, ours, overrun };

static Place locate(uintptr_t address, size_t size) {
    auto after = state.allocations.upper_bound(address);
    if (after == state.allocations.begin()) return Place::pageable;
    const auto &[start, allocation] = *--after;
    if (address >= uintptr_t(allocation.mapping + allocation.mapped)) return Place::pageable;
    return address + size <= start + allocation.size ? Place::ours : Place::overrun;
}

Result copy_task(Call &call, uintptr_t target, uintptr_t source, size_t size, Task &task) {
    REQUIRE(target && source && locate(target, size) != Place::overrun && locate(source, size) != Place::overrun);
    REQUIRE(target + size <= source || source + size <= target);
    task.work = [=](Lock &held) {
        held.unlock();
        memcpy((void *)target, (void *)source, size);
        held.lock();
    };
    task.is_valid = [=] { return locate(target, size) == Place::ours && locate(source, size) == Place::ours; };
    return SUCCESS;
}

Result copy(Call &call, uintptr_t target, uintptr_t source, size_t size, void *handle) {
    Stream *stream = find_stream(call, handle);
    REQUIRE_HANDLE(stream);
    Task task;
    TRY(copy_task(call, target, source, size, task));
    TRY(enqueue(call, stream, task));
    // Only pageable memory is sure to have been dealt with on return.
    return task.is_valid() ? SUCCESS : synchronize_stream(call, handle);
}

Result fill_task(Call &call, uintptr_t target, int value, size_t size, Task &task) {
    task.work = [=](Lock &) { memset((void *)target, value, size); };
    task.is_valid = [=] { return locate(target, size) == Place::ours; };
    REQUIRE(task.is_valid());
    return SUCCESS;
}

Result fill(Call &call, uintptr_t target, int value, size_t size, void *handle) {
    Stream *stream = find_stream(call, handle);
    REQUIRE_HANDLE(stream);
    Task task;
    TRY(fill_task(call, target, value, size, task));
    return enqueue(call, stream, task);
}
