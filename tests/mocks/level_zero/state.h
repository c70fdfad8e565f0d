// What the mock driver's parts share: its objects, and the way that every call enters.
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <level_zero/ze_ddi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

struct Misuse { std::string what; };
struct Refusal { ze_result_t result; };  // an answer that a correct program may get

inline void require(bool condition, const std::string &what) {
    if (!condition) throw Misuse{what};
}

inline long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

// Anything that has a handle. Its users are the objects made from it, and the commands that still need it.
struct Object {
    int users = 0;
    Object *parent = nullptr;
    virtual ~Object() = default;
};

inline std::set<Object *> &live = *new std::set<Object *>;

template <class Kind> Kind *make(Object *parent) {
    auto *object = new Kind;
    if ((object->parent = parent)) parent->users++;
    live.insert(object);
    return object;
}

template <class Kind> Kind *find(const void *handle) {
    auto *object = (Object *)handle;
    require(live.count(object) && dynamic_cast<Kind *>(object), "got a handle that is dead, or of another kind");
    return (Kind *)object;
}

inline bool is_lost = false;  // then nothing runs any more, and all may be freed

// The object is never deleted, so that no later handle equals a dead one.
inline void destroy(Object *object) {
    require(is_lost || !object->users, "destroyed something that is still in use");
    if (object->parent) object->parent->users--;
    live.erase(object);
}

struct Context : Object {};

inline Object *context_of(Object *object) { return object->parent ? context_of(object->parent) : object; }

struct Allocation : Object {
    char *address, *bytes;  // they differ for device memory, whose address the host can't touch
    size_t size;
};

struct Place { Allocation *allocation; char *bytes; };
Place locate(const void *address, size_t size, Object *context);

template <class Structure> Structure *described(Structure *structure, ze_structure_type_t type) {
    require(structure && structure->stype == type && !structure->pNext, "got a structure of the wrong type");
    return structure;
}

inline const auto DRIVER = (ze_driver_handle_t)0xd0;
inline const auto DEVICE = (ze_device_handle_t)0xde;
constexpr uint32_t COMPUTE_ORDINAL = 1, GROUP_ITEMS = 1024, SHARED_BYTES = 65536, ARGUMENT_BYTES = 2048;
constexpr uint64_t CLOCK_RATE = 19200000, CLOCK_BITS = 36;

// What running a kernel needs, as it was when the launch was appended.
struct Launch {
    std::vector<Object *> needs;
    std::function<void()> run;
};
Launch prepare_launch(ze_kernel_handle_t kernel, const ze_group_count_t &counts, Object *context);

inline std::mutex &turn = *new std::mutex;
inline long calls_until_failure = 0;
inline bool keeps_failing = false;
inline ze_result_t planned_result;
inline const char *failed_call = "";

// One call at a time. A call that frees something does so even when it is told to fail.
template <class Body> ze_result_t enter(const char *name, Body body) {
    std::lock_guard lock(turn);
    bool fails = calls_until_failure && !--calls_until_failure;
    if (fails) failed_call = name, calls_until_failure = is_lost = keeps_failing;
    try {
        if (!fails || strstr(name, "Destroy") || strstr(name, "Free")) body();
        return fails ? planned_result : ZE_RESULT_SUCCESS;
    } catch (const Refusal &refusal) {
        return refusal.result;
    } catch (const Misuse &misuse) {
        FILE *file = fopen(getenv("MOCK_MISUSES"), "a");
        fprintf(file, "%s %s\n", name, misuse.what.c_str());
        fclose(file);
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
}

// Defines a function of the API from the parameters and the body after it. Assigning it to its table checks its type.
#define CALL(name, parameters, ...) \
    static ze_result_t our_##name parameters { return enter(#name, [&] __VA_ARGS__); }
