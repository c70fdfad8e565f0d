// Loads the real compiler's images, and runs in their place the source that they came from, compiled for the host.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "state.h"

// The name under which site/recorder.py files the source of an ELF file or of PTX.
std::string image_name(const void *image) {
    size_t size = strlen(static_cast<const char *>(image));
    if (!memcmp(image, ELFMAG, SELFMAG)) {
        auto header = static_cast<const Elf64_Ehdr *>(image);
        size = header->e_shoff + header->e_shnum * header->e_shentsize;
    }
    std::string_view bytes(static_cast<const char *>(image), size);
    return std::to_string(std::hash<std::string_view>()(bytes));
}

// The same, for the recorder.
extern "C" unsigned long long mock_image_name(const void *image) { return std::stoull(image_name(image)); }

static void *open_program(const std::string &name) {
    std::string library = getenv("MOCK_PROGRAMS") + ("/" + name + ".so");
    std::string build = "/bin/sh \"$MOCK_PROGRAMS/" + name + ".sh\"";
    if (access(library.c_str(), R_OK) && system(build.c_str())) return nullptr;
    return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
}

Result load_module(Call &call, void *module_out, const void *image) {
    std::string name = image_name(image);
    call.lock.unlock();
    void *library = open_program(name);
    call.lock.lock();
    if (!library) return misuse(call.name, "a compiler's image whose source builds for the host", INVALID_IMAGE);
    if (!runs(*call.context, static_cast<char *>(dlsym(library, "mock_architecture")), image)) return NO_BINARY;
    Module *module = hand_out(module_out, state.modules, new Module{call.context, image, name});
    for (auto kernel = static_cast<mock::Kernel *>(dlsym(library, "mock_kernels")); kernel->symbol; kernel++)
        state.functions.insert(&(module->functions[kernel->symbol] = {module, kernel}));
    return SUCCESS;
}

Result unload_module(Call &call, void *handle) {
    Module *module = static_cast<Module *>(handle);
    REQUIRE_HANDLE(state.modules.count(module) && module->context == call.context);
    REQUIRE(module->pending == 0);
    for (auto &[symbol, function] : module->functions) state.functions.erase(&function);
    state.modules.erase(module);
    delete module;
    return SUCCESS;
}

Result find_function(Call &call, void *function_out, void *handle, const char *symbol) {
    Module *module = static_cast<Module *>(handle);
    REQUIRE_HANDLE(state.modules.count(module) && module->context == call.context);
    REQUIRE(module->functions.count(symbol));
    *static_cast<void **>(function_out) = &module->functions[symbol];
    return SUCCESS;
}

Result most_threads(Call &call, int *value, void *handle) {
    Function *function = static_cast<Function *>(handle);
    REQUIRE_HANDLE(state.functions.count(function) && function->module->context == call.context);
    *value = function->kernel->most_threads;
    return SUCCESS;
}

Result launch_task(Call &call, void *handle, mock::Triple grid, mock::Triple block, void **extra, Task &task) {
    Function *function = static_cast<Function *>(handle);
    Context *context = call.context;
    REQUIRE_HANDLE(state.functions.count(function) && function->module->context == context);
    const mock::Kernel *kernel = function->kernel;
    REQUIRE(grid.x && grid.y && grid.z && grid.x <= 2147483647 && grid.y <= 65535 && grid.z <= 65535);
    REQUIRE(block.x && block.y && block.z && block.x <= 1024 && block.y <= 1024 && block.z <= 1024);
    REQUIRE(block.x * block.y * block.z <= kernel->most_threads);
    std::string parameters;
    if (extra) parameters.assign(static_cast<char *>(extra[1]), *static_cast<size_t *>(extra[3]));
    REQUIRE(parameters.size() == kernel->offsets[kernel->count]);
    Module *module = function->module;
    task.is_valid = [=, life = std::weak_ptr(module->life)] { return !life.expired(); };
    task.begin = [=] { module->pending++; };
    task.work = [=](Lock &held) {
        if (!context->broken) {
            held.unlock();
            Result result = run_grid(*kernel, parameters.data(), grid, block);
            held.lock();
            if (result) context->broken = result;
        }
        module->pending--;
    };
    return SUCCESS;
}

Result launch_kernel(Call &call, void *function, mock::Triple grid, mock::Triple block, unsigned shared_bytes,
                     void *stream, void **pointers, void **extra) {
    REQUIRE_HANDLE(find_stream(call, stream));
    Task task;
    TRY(checked_launch(call, function, grid, block, shared_bytes, pointers, extra, task));
    return enqueue(call, find_stream(call, stream), task);
}
