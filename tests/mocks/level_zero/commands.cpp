// Immediate command lists and events. Work is put off until the host asks about an event that depends on it, so a
// missing wait gives a wrong result every time.
#include <chrono>
#include <utility>

#include "state.h"

struct List;
struct EventPool : Object {
    uint32_t count;
    std::set<uint32_t> taken;
};
struct Event : Object {
    uint32_t index;
    bool is_signalled = false, was_polled = false;
    List *signaller = nullptr;  // where the command that will signal it waits
};
struct List : Object {
    std::deque<Launch> pending;
    bool lacks_barrier = false;  // its last command may run beside the next
};

static void run_until(Event *event) {
    require(event->is_signalled || event->signaller, "would wait for an event that nothing signals");
    while (!event->is_signalled) {
        auto &pending = event->signaller->pending;
        Launch command = std::move(pending.front());
        pending.pop_front();
        command.run();
        for (Object *need : command.needs) need->users--;
    }
}

static void push(List *list, Launch command) {
    command.needs.push_back(list);
    for (Object *need : command.needs) need->users++;
    list->pending.push_back(std::move(command));
}

static Event *event_for(List *list, ze_event_handle_t handle) {
    auto *event = find<Event>(handle);
    require(context_of(event) == list->parent, "got an event of another context");
    return event;
}

static void append(List *list, Launch command, ze_event_handle_t signal, uint32_t wait_count, bool is_barrier = false) {
    require(!wait_count, "has a list of events to wait for, which the mock driver doesn't take");
    require(is_barrier || !list->lacks_barrier, "may run beside the command before it, since no barrier parts them");
    Event *event = signal ? event_for(list, signal) : nullptr;
    require(!event || !(event->is_signalled || event->signaller), "signals an event that wasn't reset");
    list->lacks_barrier = !is_barrier;
    push(list, std::move(command));
    if (!event) return;
    event->signaller = list;
    push(list, {{event}, [=] { event->is_signalled = true, event->signaller = nullptr; }});
}

CALL(zeCommandListCreateImmediate, (ze_context_handle_t context, ze_device_handle_t device,
                                    const ze_command_queue_desc_t *description, ze_command_list_handle_t *out), {
    described(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    require(device == DEVICE && description->ordinal == COMPUTE_ORDINAL && !description->index, "got a wrong engine");
    require(description->mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, "got a mode that may hold up the caller");
    *out = (ze_command_list_handle_t)make<List>(find<Context>(context));
})

CALL(zeCommandListDestroy, (ze_command_list_handle_t list), { destroy(find<List>(list)); })

CALL(zeCommandListAppendBarrier,
     (ze_command_list_handle_t list, ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *), {
    append(find<List>(list), {{}, [] {}}, signal, wait_count, true);
})

CALL(zeCommandListAppendWaitOnEvents, (ze_command_list_handle_t handle, uint32_t count, ze_event_handle_t *events), {
    auto *list = find<List>(handle);
    for (uint32_t n = 0; n < count; n++) {
        Event *event = event_for(list, events[n]);
        push(list, {{event}, [=] { run_until(event); }});
    }
})

CALL(zeCommandListAppendMemoryCopy, (ze_command_list_handle_t handle, void *target, const void *source, size_t size,
                                     ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *), {
    auto *list = find<List>(handle);
    Place to = locate(target, size, list->parent), from = locate(source, size, list->parent);
    require(size && (to.bytes + size <= from.bytes || from.bytes + size <= to.bytes), "got empty or overlapping ranges");
    append(list, {{to.allocation, from.allocation}, [=] { memcpy(to.bytes, from.bytes, size); }}, signal, wait_count);
})

// The clock wraps a moment after it is first read.
static uint64_t ticks() {
    static const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return (uint64_t(elapsed.count() * CLOCK_RATE) - 1000) % (1ul << CLOCK_BITS);
}

CALL(zeCommandListAppendWriteGlobalTimestamp, (ze_command_list_handle_t handle, uint64_t *target,
                                               ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *), {
    auto *list = find<List>(handle);
    Place to = locate(target, sizeof *target, list->parent);
    append(list, {{to.allocation}, [=] { *(uint64_t *)to.bytes = ticks(); }}, signal, wait_count);
})

CALL(zeCommandListAppendLaunchKernel,
     (ze_command_list_handle_t handle, ze_kernel_handle_t kernel, const ze_group_count_t *counts,
      ze_event_handle_t signal, uint32_t wait_count, ze_event_handle_t *), {
    auto *list = find<List>(handle);
    append(list, prepare_launch(kernel, *counts, list->parent), signal, wait_count);
})

CALL(zeEventPoolCreate, (ze_context_handle_t context, const ze_event_pool_desc_t *description, uint32_t device_count,
                         ze_device_handle_t *devices, ze_event_pool_handle_t *out), {
    described(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
    require(description->flags == ZE_EVENT_POOL_FLAG_HOST_VISIBLE, "got flags that hide the events from the host");
    require(!device_count || (device_count == 1 && *devices == DEVICE), "got an unknown device");
    auto *pool = make<EventPool>(find<Context>(context));
    pool->count = description->count;
    *out = (ze_event_pool_handle_t)pool;
})

CALL(zeEventPoolDestroy, (ze_event_pool_handle_t pool), { destroy(find<EventPool>(pool)); })

CALL(zeEventCreate, (ze_event_pool_handle_t handle, const ze_event_desc_t *description, ze_event_handle_t *out), {
    auto *pool = find<EventPool>(handle);
    uint32_t index = described(description, ZE_STRUCTURE_TYPE_EVENT_DESC)->index;
    require(description->signal & ZE_EVENT_SCOPE_FLAG_HOST, "got a scope that leaves results in the device's caches");
    require(index < pool->count && pool->taken.insert(index).second, "got an index that isn't free");
    auto *event = make<Event>(pool);
    event->index = index;
    *out = (ze_event_handle_t)event;
})

CALL(zeEventDestroy, (ze_event_handle_t handle), {
    auto *event = find<Event>(handle);
    destroy(event);
    ((EventPool *)event->parent)->taken.erase(event->index);
})

// Work is never done when the host first looks, and always when it looks again.
CALL(zeEventQueryStatus, (ze_event_handle_t handle), {
    auto *event = find<Event>(handle);
    if (!event->is_signalled && !std::exchange(event->was_polled, true)) throw Refusal{ZE_RESULT_NOT_READY};
    run_until(event);
})

CALL(zeEventHostSynchronize, (ze_event_handle_t handle, uint64_t patience), {
    auto *event = find<Event>(handle);
    bool may_end = patience != UINT64_MAX && !event->is_signalled;
    if (may_end && !std::exchange(event->was_polled, true)) throw Refusal{ZE_RESULT_NOT_READY};
    run_until(event);
})

CALL(zeEventHostReset, (ze_event_handle_t handle), {
    auto *event = find<Event>(handle);
    require(!event->users, "resets an event that a command still needs");
    event->is_signalled = event->was_polled = false;
})
