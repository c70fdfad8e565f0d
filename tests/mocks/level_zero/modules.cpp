// Modules and kernels. SPIRV-Tools validates each module, and Intel's OpenCL runtime for the CPU runs it.
#include <spirv-tools/libspirv.h>

#include <optional>

#include "state.h"

// A native binary is this, and then the SPIR-V.
static const std::string NATIVE = "mock";

struct Log : Object { std::string text; };
struct Module : Object { std::string spirv; };
struct Argument {
    bool is_pointer;
    std::optional<std::string> value;
};
struct Kernel : Object {
    cl_kernel kernel;
    std::vector<Argument> arguments;
    size_t group[3] = {}, required[3] = {};
};

static void succeed(cl_int status, const char *doing) {
    require(status == CL_SUCCESS, std::string("made OpenCL fail to ") + doing + ": " + std::to_string(status));
}

struct Runtime {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    std::map<std::string, cl_program> programs;

    Runtime() {
        cl_platform_id platforms[16];
        cl_uint count;
        succeed(clGetPlatformIDs(16, platforms, &count), "list its drivers");
        for (cl_uint n = 0; n < count; n++) {
            char name[256];
            clGetPlatformInfo(platforms[n], CL_PLATFORM_VENDOR, sizeof name, name, nullptr);
            if (!strstr(name, "Intel") || clGetDeviceIDs(platforms[n], CL_DEVICE_TYPE_CPU, 1, &device, nullptr)) continue;
            context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
            queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
            return;
        }
        throw Misuse{"needs Intel's OpenCL runtime for the CPU"};
    }

    cl_program build(const std::string &spirv) {
        if (programs.count(spirv)) return programs[spirv];
        cl_int status;
        cl_program program = clCreateProgramWithIL(context, spirv.data(), spirv.size(), &status);
        succeed(status, "take the module");
        // Only the results matter, and the optimiser takes most of a build's time.
        succeed(clBuildProgram(program, 0, nullptr, "-cl-opt-disable", nullptr, nullptr), "build the module");
        return programs[spirv] = program;
    }
};

static Runtime &runtime() {
    static Runtime &only = *new Runtime;
    return only;
}

static std::vector<uint32_t> words_of(const std::string &spirv) {
    std::vector<uint32_t> words(spirv.size() / 4);
    memcpy(words.data(), spirv.data(), 4 * words.size());
    return words;
}

// The runtime describes no parameter of a kernel that came as SPIR-V.
static std::vector<Argument> arguments_of(const std::string &spirv, const char *name) {
    enum { ENTRY_POINT = 15, TYPE_POINTER = 32, FUNCTION = 54, PARAMETER = 55, FUNCTION_STORAGE = 7 };
    auto words = words_of(spirv);
    std::set<uint32_t> pointers;
    std::vector<Argument> arguments;
    uint32_t entry = 0, function = 0;
    for (uint32_t *at = words.data() + 5; at < words.data() + words.size(); at += *at >> 16) {
        uint32_t opcode = *at & 0xffff;
        if (opcode == ENTRY_POINT && !strcmp((char *)(at + 3), name)) entry = at[2];
        if (opcode == TYPE_POINTER && at[2] != FUNCTION_STORAGE) pointers.insert(at[1]);
        if (opcode == FUNCTION) function = at[2];
        if (opcode == PARAMETER && function == entry) arguments.push_back({pointers.count(at[1]) > 0, {}});
    }
    return arguments;
}

// What is wrong with the module, or nothing.
static std::string validate(const std::string &spirv) {
    auto words = words_of(spirv);
    spv_context context = spvContextCreate(SPV_ENV_UNIVERSAL_1_4);
    spv_diagnostic diagnostic = nullptr;
    std::string problem = spvValidateBinary(context, words.data(), words.size(), &diagnostic) ? diagnostic->error : "";
    spvDiagnosticDestroy(diagnostic);
    spvContextDestroy(context);
    return problem;
}

CALL(zeModuleCreate, (ze_context_handle_t handle, ze_device_handle_t device, const ze_module_desc_t *description,
                      ze_module_handle_t *out, ze_module_build_log_handle_t *log_out), {
    auto *context = find<Context>(handle);
    require(device == DEVICE, "got an unknown device");
    described(description, ZE_STRUCTURE_TYPE_MODULE_DESC);
    std::string input((const char *)description->pInputModule, description->inputSize), problem;
    bool is_native = description->format == ZE_MODULE_FORMAT_NATIVE;
    if (is_native && input.rfind(NATIVE, 0)) problem = "The binary is of another device";
    if (!is_native) problem = validate(input);
    if (log_out) {
        auto *log = make<Log>(context);
        log->text = problem;
        *log_out = (ze_module_build_log_handle_t)log;
    }
    if (!problem.empty())
        throw Refusal{is_native ? ZE_RESULT_ERROR_INVALID_NATIVE_BINARY : ZE_RESULT_ERROR_MODULE_BUILD_FAILURE};
    auto *module = make<Module>(context);
    module->spirv = input.substr(is_native ? NATIVE.size() : 0);
    *out = (ze_module_handle_t)module;
})

static void hand_over(const std::string &bytes, size_t *size, void *out) {
    require(!out || *size >= bytes.size(), "got too little room");
    *size = bytes.size();
    if (out) memcpy(out, bytes.data(), bytes.size());
}

CALL(zeModuleGetNativeBinary, (ze_module_handle_t module, size_t *size, uint8_t *out), {
    hand_over(NATIVE + find<Module>(module)->spirv, size, out);
})

CALL(zeModuleBuildLogGetString, (ze_module_build_log_handle_t log, size_t *size, char *out), {
    hand_over(find<Log>(log)->text + '\0', size, out);
})

CALL(zeModuleBuildLogDestroy, (ze_module_build_log_handle_t log), { destroy(find<Log>(log)); })

CALL(zeModuleDestroy, (ze_module_handle_t handle), {
    auto *module = find<Module>(handle);
    destroy(module);
    module->spirv = std::string();
})

CALL(zeKernelCreate, (ze_module_handle_t handle, const ze_kernel_desc_t *description, ze_kernel_handle_t *out), {
    auto *module = find<Module>(handle);
    cl_int status;
    const char *name = described(description, ZE_STRUCTURE_TYPE_KERNEL_DESC)->pKernelName;
    cl_kernel made = clCreateKernel(runtime().build(module->spirv), name, &status);
    if (status) throw Refusal{ZE_RESULT_ERROR_INVALID_KERNEL_NAME};
    auto *kernel = make<Kernel>(module);
    kernel->kernel = made;
    kernel->arguments = arguments_of(module->spirv, name);
    clGetKernelWorkGroupInfo(made, nullptr, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof kernel->required,
                             kernel->required, nullptr);
    *out = (ze_kernel_handle_t)kernel;
})

CALL(zeKernelDestroy, (ze_kernel_handle_t handle), {
    auto *kernel = find<Kernel>(handle);
    destroy(kernel);
    clReleaseKernel(kernel->kernel);
})

CALL(zeKernelGetProperties, (ze_kernel_handle_t handle, ze_kernel_properties_t *out), {
    auto *kernel = find<Kernel>(handle);
    cl_ulong shared;
    clGetKernelWorkGroupInfo(kernel->kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof shared, &shared, nullptr);
    described(out, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES)->numKernelArgs = kernel->arguments.size();
    out->requiredGroupSizeX = kernel->required[0];
    out->requiredGroupSizeY = kernel->required[1];
    out->requiredGroupSizeZ = kernel->required[2];
    out->maxSubgroupSize = 16, out->maxNumSubgroups = GROUP_ITEMS / 16, out->localMemSize = shared;
})

CALL(zeKernelSetGroupSize, (ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z), {
    auto *kernel = find<Kernel>(handle);
    size_t group[3] = {x, y, z};
    require(x && y && z && group[0] * group[1] * group[2] <= GROUP_ITEMS, "got an impossible group");
    require(!kernel->required[0] || !memcmp(group, kernel->required, sizeof group), "didn't get the required group");
    memcpy(kernel->group, group, sizeof group);
})

CALL(zeKernelSetArgumentValue, (ze_kernel_handle_t handle, uint32_t index, size_t size, const void *value), {
    auto *kernel = find<Kernel>(handle);
    require(index < kernel->arguments.size() && size <= ARGUMENT_BYTES, "got an index or a size that is too large");
    Argument &argument = kernel->arguments[index];
    require(argument.is_pointer ? size == sizeof(void *) : value != nullptr, "got a value of the wrong kind");
    if (!argument.is_pointer) succeed(clSetKernelArg(kernel->kernel, index, size, value), "take a value of that size");
    argument.value = value ? std::string((const char *)value, size) : std::string(size, '\0');
})

Launch prepare_launch(ze_kernel_handle_t handle, const ze_group_count_t &counts, Object *context) {
    auto *kernel = find<Kernel>(handle);
    require(context_of(kernel) == context, "got a kernel of another context");
    require(kernel->group[0] && counts.groupCountX && counts.groupCountY && counts.groupCountZ, "got an empty grid");
    Launch launch{{kernel}, {}};
    Kernel copy = *kernel;
    for (Argument &argument : copy.arguments) {
        require(argument.value.has_value(), "got a kernel that lacks an argument");
        if (auto **pointer = (void **)argument.value->data(); argument.is_pointer && *pointer) {
            Place place = locate(*pointer, 0, context);
            launch.needs.push_back(place.allocation);
            *pointer = place.bytes;
        }
    }
    launch.run = [copy, counts] {
        for (cl_uint n = 0; n < copy.arguments.size(); n++) {
            const std::string &value = *copy.arguments[n].value;
            succeed(copy.arguments[n].is_pointer ? clSetKernelArgSVMPointer(copy.kernel, n, *(void **)value.data())
                                                 : clSetKernelArg(copy.kernel, n, value.size(), value.data()),
                    "take an argument");
        }
        const size_t *group = copy.group;
        size_t items[3] = {group[0] * counts.groupCountX, group[1] * counts.groupCountY, group[2] * counts.groupCountZ};
        cl_command_queue queue = runtime().queue;
        succeed(clEnqueueNDRangeKernel(queue, copy.kernel, 3, nullptr, items, group, 0, nullptr, nullptr), "launch");
        succeed(clFinish(queue), "finish");
    };
    return launch;
}
