// Each stream is a thread, so work that nothing orders does overlap.
#include <thread>

#include "state.h"

static void work_through(Stream *stream) {
    Lock lock(state.mutex);
    while (true) {
        stream->wake.wait(lock, [&] { return *stream->destroyed || !stream->work.empty(); });
        if (stream->work.empty()) break;
        auto work = std::move(stream->work.front());
        stream->work.pop_front();
        work(lock);
    }
    delete stream;
}

Stream *open_stream(Context *context) {
    Stream *stream = new Stream{context};
    std::thread(work_through, stream).detach();
    return stream;
}

Stream *find_stream(Call &call, void *handle) {
    if (is_default_stream(handle)) return call.context->legacy;
    Stream *stream = static_cast<Stream *>(handle);
    return state.streams.count(handle) && stream->context == call.context ? stream : nullptr;
}

void submit(Stream *stream, std::function<void(Lock &)> work) {
    stream->work.push_back(std::move(work));
    stream->wake.notify_one();
}

static std::shared_ptr<Mark> place_mark(Stream *stream) {
    auto mark = std::make_shared<Mark>();
    submit(stream, [mark](Lock &) {
        *mark = {true, Clock::now()};
        state.progress.notify_all();
    });
    return mark;
}

static void await(std::shared_ptr<Mark> mark, Lock &lock) {
    state.progress.wait(lock, [&] { return mark->reached; });
}

Result synchronize_context(Call &call) {
    std::vector marks{place_mark(call.context->legacy)};
    for (void *handle : state.streams)
        if (Stream *stream = find_stream(call, handle)) marks.push_back(place_mark(stream));
    for (auto &mark : marks) await(mark, call.lock);
    return call.context->broken;
}

Result create_stream(Call &call, void *stream_out) {
    hand_out(stream_out, state.streams, open_stream(call.context));
    return SUCCESS;
}

Result destroy_stream(Call &call, void *handle) {
    Stream *stream = find_stream(call, handle);
    REQUIRE_HANDLE(stream && !stream->capture && state.streams.erase(stream));
    *stream->destroyed = true;
    stream->wake.notify_one();
    return SUCCESS;
}

Result synchronize_stream(Call &call, void *stream) {
    REQUIRE_HANDLE(find_stream(call, stream));
    UNCAPTURED(find_stream(call, stream));
    await(place_mark(find_stream(call, stream)), call.lock);
    return call.context->broken;
}

static Event *find_event(Call &call, void *handle) {
    Event *event = static_cast<Event *>(handle);
    return state.events.count(handle) && event->context == call.context ? event : nullptr;
}

// Null unless the event has been recorded.
static std::shared_ptr<Mark> mark_of(Call &call, void *event) {
    return find_event(call, event) ? find_event(call, event)->mark : nullptr;
}

Result wait_in_stream(Call &call, void *stream, void *event) {
    REQUIRE_HANDLE(find_stream(call, stream) && mark_of(call, event));
    Stream *waiter = find_stream(call, stream);
    if (Event *awaited = find_event(call, event); awaited->capture) {
        REQUIRE(!awaited->capture->is_over);
        if (is_default_stream(stream) || (waiter->capture && waiter->capture != awaited->capture))
            return spoil(call, *awaited->capture, "a stream that can join the event's capture");
        waiter->capture = awaited->capture;
        waiter->tail.insert(awaited->tail.begin(), awaited->tail.end());
        return SUCCESS;
    }
    UNCAPTURED(waiter);
    submit(find_stream(call, stream), [mark = mark_of(call, event)](Lock &held) { await(mark, held); });
    return SUCCESS;
}

Result create_event(Call &call, void *event_out, bool timed) {
    hand_out(event_out, state.events, new Event{call.context, timed});
    return SUCCESS;
}

Result destroy_event(Call &call, void *handle) {
    Event *event = find_event(call, handle);
    REQUIRE_HANDLE(event && state.events.erase(event));
    delete event;
    return SUCCESS;
}

Result record_event(Call &call, void *event_handle, void *stream_handle) {
    Event *event = find_event(call, event_handle);
    Stream *stream = find_stream(call, stream_handle);
    REQUIRE_HANDLE(event && stream);
    event->mark = stream->capture ? std::make_shared<Mark>() : place_mark(stream);
    event->capture = stream->capture;
    event->tail = stream->tail;
    event->stream = stream;
    event->stream_destroyed = stream->destroyed;
    return SUCCESS;
}

Result query_event(Call &call, void *event) {
    REQUIRE_HANDLE(mark_of(call, event));
    UNCAPTURED(find_event(call, event));
    return mark_of(call, event)->reached ? SUCCESS : NOT_READY;
}

Result synchronize_event(Call &call, void *event) {
    REQUIRE_HANDLE(mark_of(call, event));
    UNCAPTURED(find_event(call, event));
    await(mark_of(call, event), call.lock);
    return call.context->broken;
}

Result time_events(Call &call, float *milliseconds, void *start, void *end) {
    for (void *event : {start, end}) {
        REQUIRE_HANDLE(mark_of(call, event) && find_event(call, event)->timed);
        REQUIRE(mark_of(call, event)->reached);
    }
    auto elapsed = mark_of(call, end)->time - mark_of(call, start)->time;
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
    return SUCCESS;
}
