// What every call goes through, and how tests steer the mock driver.
#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "state.h"

State &state = *new State;  // never destroyed, as streams may still run at exit
static std::atomic<bool> forked;

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

size_t total_memory() { return setting("MOCK_MEMORY", 4L << 30); }

bool exists(int device) { return device >= 0 && size_t(device) < state.contexts.size(); }

Result start_devices() {
    if (state.started) return SUCCESS;
    state.contexts.resize(setting("MOCK_DEVICES", 1));
    if (state.contexts.empty()) return NO_DEVICE;
    for (int device = 0; exists(device); device++) state.contexts[device].device = device;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    state.started = true;
    return SUCCESS;
}

Result misuse(const std::string &name, const char *rule, Result result) {
    const char *path = getenv("MOCK_MISUSES");
    FILE *file = path ? fopen(path, "a") : nullptr;
    const char *test = getenv("PYTEST_CURRENT_TEST");
    fprintf(file ? file : stderr, "%s needs %s (%s)\n", name.c_str(), rule, test ? test : "outside any test");
    if (file) fclose(file);
    return result;
}

static Result planned_failure(const std::string &name) {
    auto failure = state.failures.find(name);
    if (failure == state.failures.end() || failure->second.after-- > 0) return SUCCESS;
    Result result = failure->second.result;
    state.failures.erase(failure);
    return result;
}

static Result refusal(Call &call, Needs needs) {
    if (needs != Needs::nothing && !state.started) return misuse(call.name, "a started driver", NOT_INITIALIZED);
    call.context = current_context();
    if (needs != Needs::context) return SUCCESS;
    return call.context ? call.context->broken : misuse(call.name, "a current context", INVALID_CONTEXT);
}

Result serve(std::string name, Needs needs, bool gives_back, const std::function<Result(Call &)> &body) {
    name = name.substr(0, name.find('_'));  // without its version
    if (forked) return after_fork(name);
    Call call{name, Lock(state.mutex)};
    state.calls[name]++;
    Result failure = planned_failure(name);
    if (failure && !gives_back) return answer(failure);
    Result result = refusal(call, needs);
    if (!result) result = check_captures(call);
    if (!result) result = body(call);
    return answer(result ? result : failure);
}

// Makes one call of `name` fail with `result`, after `after` more have gone through. A result of 0 calls that off.
extern "C" void mock_fail(const char *name, int result, int after) {
    Lock lock(state.mutex);
    if (result) state.failures[name] = {Result(result), after};
    else state.failures.erase(name);
}

// How often each function has been called, as JSON. It is good until the thread's next call of this.
extern "C" const char *mock_calls() {
    Lock lock(state.mutex);
    static thread_local std::string text;
    text.clear();
    for (const auto &[name, count] : state.calls)
        text += (text.empty() ? "\"" : ",\"") + name + "\":" + std::to_string(count);
    return (text = "{" + text + "}").c_str();
}

// The objects that have not been given back.
extern "C" long mock_live() {
    Lock lock(state.mutex);
    long live = state.allocations.size() + state.streams.size() + state.events.size() + state.modules.size();
    for (const Context &context : state.contexts) live += context.retains;
    return live + state.graphs.size() + state.executables.size() + state.others.size();
}
