// Each stream is a thread, so work that nothing orders does overlap.
#include <thread>

#include "state.h"

static void serve(CUstream stream) {
    Lock lock(state.mutex);
    while (true) {
        stream->wake.wait(lock, [&] { return stream->destroyed || !stream->work.empty(); });
        if (stream->work.empty()) break;
        auto work = std::move(stream->work.front());
        stream->work.pop_front();
        work(lock);
    }
    delete stream;
}

CUstream open_stream(CUcontext context) {
    CUstream stream = new CUstream_st{context};
    std::thread(serve, stream).detach();
    return stream;
}

CUstream find_stream(CUstream handle) {
    CUcontext context = context_stack.back();
    if (handle == nullptr || handle == CU_STREAM_LEGACY) return context->legacy;
    return state.streams.count(handle) && handle->context == context ? handle : nullptr;
}

void submit(CUstream stream, std::function<void(Lock &)> work) {
    stream->work.push_back(std::move(work));
    stream->wake.notify_one();
}

static std::shared_ptr<Mark> place_mark(CUstream stream) {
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

CUresult drain(CUstream stream, Lock &lock) {
    CUcontext context = stream->context;
    await(place_mark(stream), lock);
    return context->broken;
}

CUresult cuCtxSynchronize() {
    ENTER(cuCtxSynchronize, context);
    std::vector marks{place_mark(context->legacy)};
    for (CUstream stream : state.streams)
        if (stream->context == context) marks.push_back(place_mark(stream));
    for (auto &mark : marks) await(mark, lock);
    return context->broken;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(cuStreamCreate, context);
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    state.streams.insert(*stream = open_stream(context));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(cuStreamDestroy, context);
    REQUIRE_HANDLE(state.streams.erase(stream));
    stream->destroyed = true;
    stream->wake.notify_one();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *owner) {
    ENTER(cuStreamGetCtx, context);
    REQUIRE_HANDLE(state.streams.count(stream));
    *owner = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(cuStreamSynchronize, context);
    REQUIRE_HANDLE(find_stream(handle));
    return drain(find_stream(handle), lock);
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    ENTER(cuStreamWaitEvent, context);
    REQUIRE_HANDLE(find_stream(handle) && state.events.count(event));
    REQUIRE(flags == 0 && event->mark);
    submit(find_stream(handle), [mark = event->mark](Lock &held) { await(mark, held); });
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(cuEventCreate, context);
    REQUIRE(flags == CU_EVENT_DEFAULT || flags == CU_EVENT_DISABLE_TIMING);
    state.events.insert(*event = new CUevent_st{context, flags == CU_EVENT_DEFAULT});
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(cuEventDestroy, context);
    REQUIRE_HANDLE(state.events.erase(event));
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    ENTER(cuEventRecord, context);
    REQUIRE_HANDLE(find_stream(handle) && state.events.count(event) && event->context == context);
    event->mark = place_mark(find_stream(handle));
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(cuEventQuery, context);
    REQUIRE_HANDLE(state.events.count(event) && event->mark);
    return event->mark->reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(cuEventSynchronize, context);
    REQUIRE_HANDLE(state.events.count(event) && event->mark);
    await(event->mark, lock);
    return context->broken;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(cuEventElapsedTime, context);
    for (CUevent event : {start, end}) {
        REQUIRE_HANDLE(state.events.count(event) && event->context == context && event->timed && event->mark);
        REQUIRE(event->mark->reached);
    }
    *milliseconds = std::chrono::duration<float, std::milli>(end->mark->time - start->mark->time).count();
    return CUDA_SUCCESS;
}
