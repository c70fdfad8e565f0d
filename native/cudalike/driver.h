/* The few driver calls of launches and waits. Their addresses come from Python, so no vendor's headers are needed. */
#ifndef MANYCORE_CUDALIKE_DRIVER_H
#define MANYCORE_CUDALIKE_DRIVER_H

#include <stddef.h>
#include <stdint.h>

/* Each function gives the driver's status, 0 for success. */
typedef struct {
    int (*launch)(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned block_x,
                  unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                  void **extra);
    int (*is_capturing)(void *stream, int *status);
    int (*exchange_mode)(int *mode); /* the thread's mode of capture */
    /* A thread has a stack of contexts in CUDA, and a current device in HIP. The other's functions are null. */
    int (*get_context)(void **context);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*get_device)(int *device);
    int (*set_device)(int device);
    uintptr_t home; /* the context, or the device's number */
} gpu_driver;

typedef struct {
    void *stream, *function;
    const int64_t *blocks, *block;
    const void *parameters;
    size_t size;
    unsigned shared_bytes;
} gpu_launch;

/* The marks in a launch's `extra`. */
enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2, CUDA_END = 0, HIP_END = 3 };

static inline int call_launch(const gpu_driver *driver, gpu_launch launch, uintptr_t end) {
    void *extra[] = {(void *)BUFFER_POINTER, (void *)launch.parameters, (void *)BUFFER_SIZE, &launch.size, (void *)end};
    return driver->launch(launch.function, (unsigned)launch.blocks[2], (unsigned)launch.blocks[1],
                          (unsigned)launch.blocks[0], (unsigned)launch.block[2], (unsigned)launch.block[1],
                          (unsigned)launch.block[0], launch.shared_bytes, launch.stream, NULL,
                          launch.size ? extra : NULL);
}

/* What a thread had current before `enter_device`. */
typedef struct {
    int switched, device;
} gpu_visit;

static inline int enter_device(const gpu_driver *driver, gpu_visit *visit) {
    void *context = NULL;
    int status = driver->get_context ? driver->get_context(&context) : driver->get_device(&visit->device);
    uintptr_t current = driver->get_context ? (uintptr_t)context : (uintptr_t)visit->device;
    visit->switched = status == 0 && current != driver->home;
    if (!visit->switched) return status;
    return driver->get_context ? driver->push_context((void *)driver->home) : driver->set_device((int)driver->home);
}

static inline void leave_device(const gpu_driver *driver, const gpu_visit *visit) {
    void *context;
    if (visit->switched && driver->get_context) driver->pop_context(&context);
    else if (visit->switched) driver->set_device(visit->device);
}

/* Whether the stream's work goes into a graph. If the driver can't say, the launch that follows will fail too. */
static inline int is_capturing(const gpu_driver *driver, void *stream) {
    gpu_visit visit = {0};
    int status = 0;
    if (enter_device(driver, &visit) != 0) return 0;
    if (driver->is_capturing(stream, &status) != 0) status = 0;
    leave_device(driver, &visit);
    return status != 0;
}

/* Leaves the thread's current context or device as it was. A launch that is queued counts as made, whatever the
   switch back answers. */
static inline int queue_launch(const gpu_driver *driver, gpu_launch launch) {
    gpu_visit visit = {0};
    int status = enter_device(driver, &visit);
    if (status != 0) return status;
    status = call_launch(driver, launch, driver->get_context ? CUDA_END : HIP_END);
    leave_device(driver, &visit);
    return status;
}

#endif
