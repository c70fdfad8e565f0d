// What the loader and the tests see of the mock driver. It is compiled last, in one unit with the other parts.
#include "state.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define SET(table, name) out->pfn##name = our_ze##table##name
#define TABLE(name, type, ...) \
    EXPORT ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t, ze_##type##_dditable_t *out) { \
        __VA_ARGS__; \
        return ZE_RESULT_SUCCESS; \
    }

TABLE(Global, global, SET(, Init))
TABLE(Driver, driver, SET(Driver, Get), SET(Driver, GetProperties))
TABLE(Device, device, SET(Device, Get), SET(Device, GetProperties), SET(Device, GetComputeProperties),
      SET(Device, GetModuleProperties), SET(Device, GetMemoryProperties), SET(Device, GetMemoryAccessProperties),
      SET(Device, GetCommandQueueGroupProperties))
TABLE(Context, context, SET(Context, Create), SET(Context, Destroy), SET(Context, MakeMemoryResident))
TABLE(Mem, mem, SET(Mem, AllocDevice), SET(Mem, AllocHost), SET(Mem, AllocShared), SET(Mem, Free))
TABLE(CommandList, command_list, SET(CommandList, CreateImmediate), SET(CommandList, Destroy),
      SET(CommandList, AppendBarrier), SET(CommandList, AppendWaitOnEvents), SET(CommandList, AppendMemoryCopy),
      SET(CommandList, AppendWriteGlobalTimestamp), SET(CommandList, AppendLaunchKernel))
TABLE(EventPool, event_pool, SET(EventPool, Create), SET(EventPool, Destroy))
TABLE(Event, event, SET(Event, Create), SET(Event, Destroy), SET(Event, QueryStatus), SET(Event, HostSynchronize),
      SET(Event, HostReset))
TABLE(Module, module, SET(Module, Create), SET(Module, Destroy), SET(Module, GetNativeBinary))
TABLE(ModuleBuildLog, module_build_log, SET(ModuleBuildLog, GetString), SET(ModuleBuildLog, Destroy))
TABLE(Kernel, kernel, SET(Kernel, Create), SET(Kernel, Destroy), SET(Kernel, GetProperties),
      SET(Kernel, SetGroupSize), SET(Kernel, SetArgumentValue))

// Makes the call that comes `calls` from now fail, and all after it if `for_good`. With 0, none fails.
EXPORT void mock_fail(long calls, uint32_t result, bool for_good) {
    std::lock_guard lock(turn);
    calls_until_failure = calls, planned_result = ze_result_t(result), keeps_failing = for_good, failed_call = "";
    is_lost = false;
}

// The name of the call that last failed by that plan.
EXPORT const char *mock_failed_call() { return failed_call; }

EXPORT long mock_live_objects() { return live.size(); }
