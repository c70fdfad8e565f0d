#pragma once
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

using Result = hipError_t;
constexpr Result SUCCESS = hipSuccess, INVALID_VALUE = hipErrorInvalidValue, INVALID_HANDLE = hipErrorInvalidHandle,
                 INVALID_CONTEXT = hipErrorInvalidContext, INVALID_IMAGE = hipErrorInvalidImage,
                 NO_BINARY = hipErrorNoBinaryForGpu, NOT_INITIALIZED = hipErrorNotInitialized,
                 NO_DEVICE = hipErrorNoDevice, NOT_READY = hipErrorNotReady, OUT_OF_MEMORY = hipErrorOutOfMemory,
                 LAUNCH_FAILED = hipErrorLaunchFailure, CAPTURE_UNSUPPORTED = hipErrorStreamCaptureUnsupported,
                 CAPTURE_INVALIDATED = hipErrorStreamCaptureInvalidated;
