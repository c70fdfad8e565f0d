// The objects and the work of a mock driver. One lock guards them all.
// The vendor's own folder has its functions, and a vendor.h that names `Result` and its values.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "kernel.h"
#include "vendor.h"

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

// A point in a stream.
struct Mark {
    bool reached = false;
    Clock::time_point time;
};

struct Stream;

// One for each device.
struct Context {
    int device = 0, retains = 0;
    size_t used = 0;
    Result broken = SUCCESS;  // sticky
    Stream *legacy = nullptr;
};

// A piece of work for a stream or a graph, with copies of its parameters.
struct Task {
    std::function<void(Lock &)> work;
    std::function<void()> begin;     // each time that it is queued
    std::function<bool()> is_valid;  // whether its code or memory is still there
};

struct Node {
    Task task;
    std::set<Node *> after;
};

struct Graph {
    std::vector<std::shared_ptr<Node>> nodes;
    std::vector<std::shared_ptr<void>> tokens;  // user objects
};

struct Capture {
    unsigned long long number;
    Graph *graph;
    Stream *origin;
    int mode;
    std::thread::id thread;
    bool is_spoilt = false, is_over = false;
};

struct Stream {
    Context *context;
    std::deque<std::function<void(Lock &)>> work;
    std::condition_variable wake;
    std::shared_ptr<bool> destroyed = std::make_shared<bool>();
    std::shared_ptr<Capture> capture;
    std::set<Node *> tail;  // what the next captured node comes after
};

struct Event {
    Context *context;
    bool timed;
    std::shared_ptr<Mark> mark;
    std::shared_ptr<bool> stream_destroyed;
    std::shared_ptr<Capture> capture;  // in which it was last recorded
    Stream *stream = nullptr;          // and on which
    std::set<Node *> tail;
};

struct Module;

struct Function {
    Module *module;
    const mock::Kernel *kernel;
    int most_shared = 48 * 1024;  // dynamic, under CUDA's rules
};

struct Module {
    Context *context;
    const void *image;
    std::string image_name;
    std::map<std::string, Function> functions;
    int pending = 0;
    std::shared_ptr<bool> life = std::make_shared<bool>();
};

struct Allocation {
    Context *context;
    size_t size;
    bool pinned;
    char *mapping;
    size_t mapped;
};

struct Failure {
    Result result;
    int after;  // the calls to let through first
};

struct State {
    std::mutex mutex;
    std::condition_variable progress;
    bool started = false;
    std::vector<Context> contexts;
    std::map<uintptr_t, Allocation> allocations;
    std::set<void *> streams, events, modules, functions, graphs, executables, others;
    std::map<std::string, Failure> failures;
    std::map<std::string, long> calls;
};

extern State &state;

// A call in progress.
struct Call {
    std::string name;
    Lock lock;
    Context *context = nullptr;  // the thread's current one
};

enum class Needs { nothing, start, context };

// Takes the lock, fails on request, checks that the driver may be called so, and runs the body.
// A call that `gives_back` does its work even when it is told to fail, like one that reports an earlier error.
Result serve(std::string name, Needs needs, bool gives_back, const std::function<Result(Call &)> &body);
// A misuse. It is written to the file that MOCK_MISUSES names, so it fails the run even if the caller hides it.
Result misuse(const std::string &name, const char *rule, Result result = INVALID_VALUE);
long setting(const char *name, long otherwise);
size_t total_memory();
Result start_devices();
bool exists(int device);

// The vendor's.
Context *current_context();
Result after_fork(const std::string &name);
Result answer(Result result);
bool is_default_stream(void *handle);
bool runs(const Context &context, const std::string &architecture, const void *image);
Result checked_launch(Call &call, void *function, mock::Triple grid, mock::Triple block, unsigned shared_bytes,
                      void **pointers, void **extra, Task &task);

Result allocate(Call &call, void *address_out, size_t size, bool pinned);
Result release(Call &call, uintptr_t address, bool pinned);
Result copy_task(Call &call, uintptr_t target, uintptr_t source, size_t size, Task &task);
Result fill_task(Call &call, uintptr_t target, int value, size_t size, Task &task);
Result copy(Call &call, uintptr_t target, uintptr_t source, size_t size, void *stream);
Result fill(Call &call, uintptr_t target, int value, size_t size, void *stream);

Stream *open_stream(Context *context);
// Null unless the handle names a live stream of the current context.
Stream *find_stream(Call &call, void *handle);
void submit(Stream *stream, std::function<void(Lock &)> work);
Result synchronize_context(Call &call);
Result create_stream(Call &call, void *stream_out);
Result destroy_stream(Call &call, void *stream);
Result synchronize_stream(Call &call, void *stream);
Result wait_in_stream(Call &call, void *stream, void *event);
Result create_event(Call &call, void *event_out, bool timed);
Result destroy_event(Call &call, void *event);
Result record_event(Call &call, void *event, void *stream);
Result query_event(Call &call, void *event);
Result synchronize_event(Call &call, void *event);
Result time_events(Call &call, float *milliseconds, void *start, void *end);

std::string image_name(const void *image);
Result load_module(Call &call, void *module_out, const void *image);
Result unload_module(Call &call, void *module);
Result find_function(Call &call, void *function_out, void *module, const char *symbol);
Result most_threads(Call &call, int *value, void *function);
Result launch_task(Call &call, void *function, mock::Triple grid, mock::Triple block, void **extra, Task &task);
Result launch_kernel(Call &call, void *function, mock::Triple grid, mock::Triple block, unsigned shared_bytes,
                     void *stream, void **pointers, void **extra);
Result run_grid(const mock::Kernel &kernel, const char *parameters, mock::Triple grid, mock::Triple block);

// Queues the task, or adds it to the stream's capture.
Result enqueue(Call &call, Stream *stream, Task task);
Result spoil(Call &call, Capture &capture, const char *rule);
// Refuses a call that the captures under way forbid, whatever its arguments.
Result check_captures(Call &call);
Result exchange_mode(Call &call, int *mode);
Result begin_capture(Call &call, void *stream, int mode);
Result end_capture(Call &call, void *stream, void *graph_out);
Result capture_info(Call &call, void *stream, void *status, void *number, void *graph);
Result create_graph(Call &call, void *graph_out);
Result add_node(Call &call, void *node_out, void *graph, const void *after, size_t count, Task task);
Result instantiate(Call &call, void *executable_out, void *graph);
Result launch_graph(Call &call, void *executable, void *stream);
Result destroy_graph(Call &call, void *graph);
Result destroy_executable(Call &call, void *executable);

template <class T> T *hand_out(void *out, std::set<void *> &live, T *object) {
    live.insert(*static_cast<void **>(out) = object);
    return object;
}

#define SERVE_AS(needs, gives_back, ...) \
    return serve(__func__, Needs::needs, gives_back, [&](Call &call) -> Result { __VA_ARGS__; return SUCCESS; })
#define SERVE(needs, ...) SERVE_AS(needs, false, __VA_ARGS__)
#define GIVE_BACK(needs, ...) SERVE_AS(needs, true, __VA_ARGS__)
#define TRY(step) \
    if (Result failure = step) return failure
#define UNCAPTURED(thing) \
    if ((thing)->capture) return spoil(call, *(thing)->capture, "a stream or an event outside any capture")
#define REQUIRE(rule) \
    if (!(rule)) return misuse(call.name, #rule)
#define REQUIRE_HANDLE(rule) \
    if (!(rule)) return misuse(call.name, #rule, INVALID_HANDLE)
