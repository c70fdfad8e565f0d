// Loads real cubins, and runs in their place the source that NVRTC made them from, compiled for the host.
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "state.h"

// The name under which site/recorder.py files the source of a cubin or of PTX.
static std::string image_name(const void *image) {
    size_t size = strlen(static_cast<const char *>(image));
    if (!memcmp(image, ELFMAG, SELFMAG)) {
        auto header = static_cast<const Elf64_Ehdr *>(image);
        size = header->e_shoff + header->e_shnum * header->e_shentsize;
    }
    std::string_view bytes(static_cast<const char *>(image), size);
    return std::to_string(std::hash<std::string_view>()(bytes));
}

// The same, for the recorder.
extern "C" unsigned long long stand_in_image_name(const void *image) { return std::stoull(image_name(image)); }

static void *open_program(const std::string &name) {
    std::string library = getenv("STAND_IN_PROGRAMS") + ("/" + name + ".so");
    std::string build = "/bin/sh \"$STAND_IN_PROGRAMS/" + name + ".sh\"";
    if (access(library.c_str(), R_OK) && system(build.c_str())) return nullptr;
    return dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(cuModuleLoadData, context);
    lock.unlock();
    void *library = open_program(image_name(image));
    lock.lock();
    if (!library) return misuse(call, "an image from NVRTC whose source builds for the host", CUDA_ERROR_INVALID_IMAGE);
    int built_for = *static_cast<int *>(dlsym(library, "stand_in_architecture"));
    int capability = context->device == 0 ? setting("STAND_IN_CAPABILITY", 90) : 75;
    bool is_cubin = !memcmp(image, ELFMAG, SELFMAG);
    if (built_for > capability || (is_cubin && built_for / 10 != capability / 10)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    state.modules.insert(*module = new CUmod_st{context});
    for (auto kernel = static_cast<stand_in::Kernel *>(dlsym(library, "stand_in_kernels")); kernel->symbol; kernel++)
        state.functions.insert(&((*module)->functions[kernel->symbol] = {*module, kernel}));
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(cuModuleUnload, context);
    REQUIRE_HANDLE(state.modules.count(module) && module->context == context);
    REQUIRE(module->pending == 0);
    for (auto &[symbol, function] : module->functions) state.functions.erase(&function);
    state.modules.erase(module);
    delete module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    ENTER(cuModuleGetFunction, context);
    REQUIRE_HANDLE(state.modules.count(module) && module->context == context);
    REQUIRE(module->functions.count(symbol));
    *function = &module->functions[symbol];
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    ENTER(cuFuncGetAttribute, context);
    REQUIRE_HANDLE(state.functions.count(function));
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    *value = function->kernel->most_threads;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    ENTER(cuFuncGetParamInfo, context);
    REQUIRE_HANDLE(state.functions.count(function));
    REQUIRE(index < function->kernel->count);
    *offset = function->kernel->offsets[index];
    *size = function->kernel->sizes[index];
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream handle, void **pointers,
                        void **extra) {
    ENTER(cuLaunchKernel, context);
    REQUIRE_HANDLE(state.functions.count(function) && function->module->context == context && find_stream(handle));
    const stand_in::Kernel *kernel = function->kernel;
    REQUIRE(grid_x && grid_y && grid_z && grid_x <= 2147483647 && grid_y <= 65535 && grid_z <= 65535);
    REQUIRE(block_x && block_y && block_z && block_x <= 1024 && block_y <= 1024 && block_z <= 64);
    REQUIRE(block_x * block_y * block_z <= kernel->most_threads && shared_bytes == 0 && !pointers);
    std::string parameters;
    if (extra) {
        REQUIRE(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE);
        REQUIRE(extra[4] == CU_LAUNCH_PARAM_END);
        parameters.assign(static_cast<char *>(extra[1]), *static_cast<size_t *>(extra[3]));
    }
    REQUIRE(parameters.size() == kernel->offsets[kernel->count]);
    stand_in::Triple grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    CUmodule module = function->module;
    module->pending++;
    submit(find_stream(handle), [=](Lock &held) {
        if (!context->broken) {
            held.unlock();
            CUresult result = run_grid(*kernel, parameters.data(), grid, block);
            held.lock();
            if (result) context->broken = result;
        }
        module->pending--;
    });
    return CUDA_SUCCESS;
}

CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *linker) {
    ENTER(cuLinkCreate, context);
    REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER && options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    state.linkers.insert(*linker = new CUlinkState_st{"", static_cast<char *>(values[0]), unsigned(size_t(values[1]))});
    return CUDA_SUCCESS;
}

// There is no assembler here: PTX is good if it came from NVRTC, and is its own image.
CUresult cuLinkAddData(CUlinkState linker, CUjitInputType kind, void *data, size_t size, const char *name,
                       unsigned count, CUjit_option *, void **) {
    ENTER(cuLinkAddData, context);
    const char *text = static_cast<char *>(data);
    REQUIRE_HANDLE(state.linkers.count(linker));
    REQUIRE(kind == CU_JIT_INPUT_PTX && count == 0 && size > 0 && text[size - 1] == 0);
    if (access((getenv("STAND_IN_PROGRAMS") + ("/" + image_name(text) + ".sh")).c_str(), R_OK)) {
        snprintf(linker->log, linker->log_size, "ptxas %s, line 1; fatal   : not from NVRTC", name);
        return CUDA_ERROR_INVALID_PTX;
    }
    linker->image = text;
    return CUDA_SUCCESS;
}

CUresult cuLinkComplete(CUlinkState linker, void **image, size_t *size) {
    ENTER(cuLinkComplete, context);
    REQUIRE_HANDLE(state.linkers.count(linker));
    *image = linker->image.data();
    *size = linker->image.size() + 1;
    return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState linker) {
    ENTER(cuLinkDestroy, context);
    REQUIRE_HANDLE(state.linkers.erase(linker));
    delete linker;
    return CUDA_SUCCESS;
}
