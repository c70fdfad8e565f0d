// Graphs, and the capture of streams. A breach of capture's rules spoils the capture, and is a misuse.
#include <algorithm>

#include "state.h"

constexpr int GLOBAL = 0, RELAXED = 2;
static thread_local int thread_mode = GLOBAL;

Result exchange_mode(Call &call, int *mode) {
    REQUIRE(GLOBAL <= *mode && *mode <= RELAXED);
    std::swap(*mode, thread_mode);
    return SUCCESS;
}

Result spoil(Call &call, Capture &capture, const char *rule) {
    capture.is_spoilt = true;
    return misuse(call.name, rule, CAPTURE_UNSUPPORTED);
}

Result check_captures(Call &call) {
    auto has = [&](const char *part) { return call.name.find(part) != std::string::npos; };
    bool waits_for_all = has("CtxSynchronize") || has("DeviceSynchronize");
    bool is_unsafe = has("lloc") || has("Free") || has("Synchronize") || has("Query") || has("ModuleLoad") ||
                     has("ModuleUnload") || has("GraphExecDestroy");
    if (!is_unsafe) return SUCCESS;
    for (void *handle : state.streams) {
        auto capture = static_cast<Stream *>(handle)->capture;
        if (!capture) continue;
        if (waits_for_all) return spoil(call, *capture, "a device with no stream that is being captured");
        bool is_own = capture->thread == std::this_thread::get_id();
        bool binds = is_own ? capture->mode != RELAXED : capture->mode == GLOBAL && thread_mode == GLOBAL;
        if (binds && thread_mode != RELAXED) return spoil(call, *capture, "the relaxed mode during a capture");
    }
    return SUCCESS;
}

Result enqueue(Call &call, Stream *stream, Task task) {
    if (!stream->capture) {
        if (task.begin) task.begin();
        submit(stream, task.work);
        return SUCCESS;
    }
    if (stream->capture->is_spoilt) return CAPTURE_INVALIDATED;
    auto &nodes = stream->capture->graph->nodes;
    nodes.push_back(std::make_shared<Node>(Node{task, stream->tail}));
    stream->tail = {nodes.back().get()};
    return SUCCESS;
}

Result begin_capture(Call &call, void *handle, int mode) {
    static unsigned long long count;
    Stream *stream = find_stream(call, handle);
    REQUIRE_HANDLE(stream && !is_default_stream(handle) && !stream->capture);
    void *graph;
    TRY(create_graph(call, &graph));
    stream->capture.reset(new Capture{++count, static_cast<Graph *>(graph), stream, mode, std::this_thread::get_id()});
    return SUCCESS;
}

Result end_capture(Call &call, void *handle, void *graph_out) {
    Stream *origin = find_stream(call, handle);
    REQUIRE_HANDLE(origin && origin->capture && origin->capture->origin == origin);
    auto capture = origin->capture;
    REQUIRE(capture->mode == RELAXED || capture->thread == std::this_thread::get_id());
    std::set<Node *> joined = origin->tail;
    for (auto node = capture->graph->nodes.rbegin(); node != capture->graph->nodes.rend(); ++node)
        if (joined.count(node->get())) joined.insert((*node)->after.begin(), (*node)->after.end());
    Result result = CAPTURE_INVALIDATED;
    if (joined.size() != capture->graph->nodes.size()) result = spoil(call, *capture, "every branch to be joined");
    for (void *each : state.streams) {
        Stream *stream = static_cast<Stream *>(each);
        if (stream->capture == capture) stream->capture = {}, stream->tail = {};
    }
    capture->is_over = true;
    *static_cast<void **>(graph_out) = capture->is_spoilt ? nullptr : capture->graph;
    if (!capture->is_spoilt) return SUCCESS;
    TRY(destroy_graph(call, capture->graph));
    return result;
}

Result capture_info(Call &call, void *handle, void *status, void *number, void *graph) {
    Stream *stream = find_stream(call, handle);
    REQUIRE_HANDLE(stream);
    Capture *capture = stream->capture.get();
    *static_cast<int *>(status) = !capture ? 0 : capture->is_spoilt ? 2 : 1;
    if (!capture || capture->is_spoilt) return SUCCESS;
    if (number) *static_cast<unsigned long long *>(number) = capture->number;
    if (graph) *static_cast<void **>(graph) = capture->graph;
    return SUCCESS;
}

Result create_graph(Call &call, void *graph_out) {
    hand_out(graph_out, state.graphs, new Graph);
    return SUCCESS;
}

Result add_node(Call &call, void *node_out, void *handle, const void *after, size_t count, Task task) {
    REQUIRE_HANDLE(state.graphs.count(handle));
    auto &nodes = static_cast<Graph *>(handle)->nodes;
    auto node = std::make_shared<Node>(Node{task});
    for (size_t n = 0; n < count; n++) {
        Node *earlier = static_cast<Node *const *>(after)[n];
        REQUIRE(std::any_of(nodes.rbegin(), nodes.rend(), [&](auto &each) { return each.get() == earlier; }));
        node->after.insert(earlier);
    }
    nodes.push_back(node);
    *static_cast<void **>(node_out) = node.get();
    return SUCCESS;
}

// The nodes run in the order least like that of their making, so that a missing edge shows.
Result instantiate(Call &call, void *executable_out, void *handle) {
    REQUIRE_HANDLE(state.graphs.count(handle));
    Graph *graph = static_cast<Graph *>(handle), *sorted = new Graph{{}, graph->tokens};
    std::set<Node *> done;
    for (auto left = graph->nodes; !left.empty();) {
        auto is_ready = [&](auto &node) {
            return std::all_of(node->after.begin(), node->after.end(), [&](Node *each) { return done.count(each); });
        };
        auto next = std::find_if(left.rbegin(), left.rend(), is_ready);
        done.insert(next->get());
        sorted->nodes.push_back(*next);
        left.erase(std::next(next).base());
    }
    hand_out(executable_out, state.executables, sorted);
    return SUCCESS;
}

Result launch_graph(Call &call, void *handle, void *stream_handle) {
    Stream *stream = find_stream(call, stream_handle);
    REQUIRE_HANDLE(stream && state.executables.count(handle));
    if (stream->capture) return spoil(call, *stream->capture, "a stream that is not being captured");
    Graph *graph = static_cast<Graph *>(handle);
    for (auto &node : graph->nodes) REQUIRE(!node->task.is_valid || node->task.is_valid());
    for (auto &node : graph->nodes) TRY(enqueue(call, stream, node->task));
    submit(stream, [tokens = graph->tokens](Lock &) {});
    return SUCCESS;
}

Result destroy_graph(Call &call, void *graph) {
    REQUIRE_HANDLE(state.graphs.erase(graph));
    delete static_cast<Graph *>(graph);
    return SUCCESS;
}

Result destroy_executable(Call &call, void *graph) {
    REQUIRE_HANDLE(state.executables.erase(graph));
    delete static_cast<Graph *>(graph);
    return SUCCESS;
}
