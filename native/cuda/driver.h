/* The few driver calls that a launch makes. Their addresses come from Python, so building needs no CUDA headers. */
#ifndef MANYCORE_CUDA_DRIVER_H
#define MANYCORE_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

/* Each gives a CUresult, 0 for success. */
typedef struct {
    int (*get_context)(void **context);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*launch)(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned block_x,
                  unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                  void **extra);
} cuda_driver;

#define LAUNCH_PARAM_END ((void *)0)
#define LAUNCH_PARAM_BUFFER_POINTER ((void *)1)
#define LAUNCH_PARAM_BUFFER_SIZE ((void *)2)

/* Queues one native launch, and leaves the thread's current context as it was. */
static inline int queue_launch(const cuda_driver *driver, void *context, void *stream, void *function,
                               const int64_t blocks[3], const int64_t block[3], const void *parameters, size_t size) {
    void *current;
    int status = driver->get_context(&current);
    int switches = status == 0 && current != context;
    if (switches) status = driver->push_context(context);
    if (status != 0) return status;

    void *extra[] = {LAUNCH_PARAM_BUFFER_POINTER, (void *)parameters, LAUNCH_PARAM_BUFFER_SIZE, &size,
                     LAUNCH_PARAM_END};
    status = driver->launch(function, (unsigned)blocks[2], (unsigned)blocks[1], (unsigned)blocks[0],
                            (unsigned)block[2], (unsigned)block[1], (unsigned)block[0], 0, stream, NULL,
                            size ? extra : NULL);
    /* Once the launch is queued it must count as made, and popping what was just pushed has no way to fail. */
    if (switches) driver->pop_context(&current);
    return status;
}

#endif
