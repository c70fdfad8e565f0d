/* The thread pool. Nothing here touches Python. */
#ifndef MANYCORE_THREADS_H
#define MANYCORE_THREADS_H

#include <stdatomic.h>
#include <stdint.h>

/* A job's flags. */
enum {
    MC_STOP = 1,   /* no task starts any more */
    MC_ATTEND = 2, /* the calling thread is to call `attend` */
};

typedef struct mc_job mc_job;
struct mc_job {
    /* `thread` is 0 for the caller, and always less than `threads`. */
    void (*run)(mc_job *job, int64_t task, int thread, void *scratch);
    /* Clears MC_ATTEND. It may be NULL if that is never set. */
    void (*attend)(mc_job *job);
    int threads;
    int64_t tasks;
    int64_t most_per_claim;
    int64_t scratch_size;
    atomic_int *flags;
};

static inline int mc_has_flag(const mc_job *job, int flag) {
    return atomic_load_explicit(job->flags, memory_order_relaxed) & flag;
}

void mc_threads_init(void);
void mc_threads_configure(int count, int flush_denormal);
int mc_threads_count(void);

/* Runs every task, the caller taking part, and returns once all are done. Returns -1 if there is no memory. */
int mc_threads_run(mc_job *job);

#endif
