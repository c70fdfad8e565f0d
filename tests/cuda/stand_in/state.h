// The stand-in driver's objects. One lock guards them all.
#pragma once
#include <cuda.h>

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
#include <vector>

#include "kernel.h"

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

// A point in a stream.
struct Mark {
    bool reached = false;
    Clock::time_point time;
};

struct CUctx_st {
    int device = 0, retains = 0;
    size_t used = 0;
    CUresult broken = CUDA_SUCCESS;  // sticky
    CUstream legacy = nullptr;
};

struct CUstream_st {
    CUcontext context;
    std::deque<std::function<void(Lock &)>> work;
    std::condition_variable wake;
    bool destroyed = false;
};

struct CUevent_st {
    CUcontext context;
    bool timed;
    std::shared_ptr<Mark> mark;
};

struct CUfunc_st {
    CUmodule module;
    const stand_in::Kernel *kernel;
};

struct CUmod_st {
    CUcontext context;
    std::map<std::string, CUfunc_st> functions;
    int pending = 0;
};

struct CUlinkState_st {
    std::string image;
    char *log = nullptr;
    size_t log_size = 0;
};

struct Allocation {
    CUcontext context;
    size_t size;
    bool pinned;
    char *mapping;
    size_t mapped;
};

struct Failure {
    CUresult result;
    int after;  // the calls to let through first
};

struct State {
    std::mutex mutex;
    std::condition_variable progress;
    bool started = false;
    std::vector<CUctx_st> contexts;
    std::map<CUdeviceptr, Allocation> allocations;
    std::set<CUstream> streams;
    std::set<CUevent> events;
    std::set<CUmodule> modules;
    std::set<CUfunction> functions;
    std::set<CUlinkState> linkers;
    std::map<std::string, Failure> failures;
    std::map<std::string, long> calls;
};

extern State &state;
extern std::atomic<bool> forked;
extern thread_local std::vector<CUcontext> context_stack;

enum class Needs { nothing, start, context };

// Opens every call: takes the lock, fails on request, and checks that the driver may be called so.
CUresult enter(const char *name, Needs needs, Lock &lock);
// A misuse. It is written to the file that STAND_IN_MISUSES names, so it fails the run even if the caller hides it.
CUresult misuse(const char *name, const char *rule, CUresult result = CUDA_ERROR_INVALID_VALUE);
long setting(const char *name, long otherwise);
size_t total_memory();

CUstream open_stream(CUcontext context);
// Null unless the handle names a live stream of the current context.
CUstream find_stream(CUstream handle);
void submit(CUstream stream, std::function<void(Lock &)> work);
CUresult drain(CUstream stream, Lock &lock);
CUresult run_grid(const stand_in::Kernel &kernel, const char *parameters, stand_in::Triple grid,
                  stand_in::Triple block);

#define ENTER(name, needs)                                          \
    const char *const call = #name;                                 \
    Lock lock;                                                      \
    if (CUresult refusal = enter(call, Needs::needs, lock)) return refusal; \
    [[maybe_unused]] CUcontext context = context_stack.empty() ? nullptr : context_stack.back()
#define REQUIRE(rule) \
    if (!(rule)) return misuse(call, #rule)
#define REQUIRE_HANDLE(rule) \
    if (!(rule)) return misuse(call, #rule, CUDA_ERROR_INVALID_HANDLE)
