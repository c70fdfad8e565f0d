#include "threads.h"

#include <stdlib.h>

#include "system.h"

enum { SPIN_NS = 200 * 1000, NAP_NS = 50 * 1000, SCRATCH_ALIGNMENT = 64, MAX_SHARES = 64 };

static atomic_int wanted = 1;
static atomic_int flushes;

/* Each thread starts on a share of its own, so that it finds in its cache what the launch before left there. */
typedef struct {
    _Atomic int64_t next;
    int64_t stop;
    char rest_of_line[48];
} share;

typedef struct {
    mc_job *job;
    int count;
    share shares[MAX_SHARES];
} work;

static struct {
    atomic_int taken; /* by the one caller whose job the workers serve */
    _Atomic(work *) work;
    atomic_uint generation;
    atomic_int inside;   /* workers that may be looking at `work` */
    atomic_int sleeping;
    int started;         /* guarded by `taken` */
} pool;

/* Has room for `run_claim` to align it. */
static void *new_scratch(const mc_job *job) {
    return job->scratch_size ? malloc((size_t)job->scratch_size + 2 * SCRATCH_ALIGNMENT) : NULL;
}

static void share_out(work *work, mc_job *job) {
    int count = job->threads < MAX_SHARES ? job->threads : MAX_SHARES;
    work->job = job;
    work->count = count = job->tasks < count ? 1 : count;
    for (int n = 0; n < count; n++) {
        atomic_init(&work->shares[n].next, n ? work->shares[n - 1].stop : 0);
        work->shares[n].stop = job->tasks / count * (n + 1) + job->tasks % count * (n + 1) / count;
    }
}

/* Runs one claim of neighbouring tasks. Claims shrink towards a share's end, so that the threads finish together.
   `emptied` counts the shares, from its own on, that this thread has seen the end of. */
static int run_claim(work *work, int thread, int *emptied, void *scratch) {
    mc_job *job = work->job;
    share *share;
    int64_t left;
    for (;; ++*emptied) {
        if (*emptied == work->count || mc_has_flag(job, MC_STOP)) return 0;
        share = &work->shares[work->count > 1 ? (thread + *emptied) % work->count : 0];
        if ((left = share->stop - atomic_load_explicit(&share->next, memory_order_relaxed)) > 0) break;
    }
    int64_t count = *emptied ? left / (4 * job->threads) : left / 4;
    count = count < 1 ? 1 : count > job->most_per_claim ? job->most_per_claim : count;
    int64_t first = atomic_fetch_add_explicit(&share->next, count, memory_order_relaxed);

    scratch = (void *)(((uintptr_t)scratch + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT);
    uint64_t outer = float_mode();
    set_float_mode(IEEE_MODE | (flushes ? FLUSH_BITS : 0));
    for (int64_t task = first; task < first + count && task < share->stop; task++) {
        if (mc_has_flag(job, MC_STOP)) break;
        job->run(job, task, thread, scratch);
    }
    set_float_mode(outer);
    return 1;
}

static void await_generation_after(unsigned seen, int spins) {
    for (int64_t until = mc_now() + SPIN_NS; spins && mc_now() < until;) {
        for (int n = 0; n < 32; n++) {
            if (pool.generation != seen) return;
            relax();
        }
    }
    mc_lock();
    pool.sleeping++;
    while (pool.generation == seen) mc_sleep();
    pool.sleeping--;
    mc_unlock();
}

static void *worker(void *argument) {
    int number = (int)(intptr_t)argument;
    for (;;) {
        unsigned seen = pool.generation;
        pool.inside++;
        work *work = pool.work;
        if (work && number < work->job->threads) {
            void *scratch = new_scratch(work->job);
            int emptied = 0;
            while ((scratch || !work->job->scratch_size) && run_claim(work, number, &emptied, scratch)) {}
            free(scratch);
        }
        pool.inside--;
        await_generation_after(seen, number < wanted);
    }
    return NULL;
}

static int try_to_share(work *work) {
    const mc_job *job = work->job;
    if (job->threads < 2 || job->tasks < 2 || atomic_exchange(&pool.taken, 1)) return 0;
    pool.work = work;
    pool.generation++;
    /* A worker that can't be started only leaves more for the others. */
    while (pool.started + 1 < job->threads && mc_start_thread(worker, (void *)(intptr_t)(pool.started + 1)))
        pool.started++;
    if (pool.sleeping) {
        mc_lock();
        mc_wake_all();
        mc_unlock();
    }
    return 1;
}

static void attend(mc_job *job) {
    if (mc_has_flag(job, MC_ATTEND)) job->attend(job);
}

int mc_threads_run(mc_job *job) {
    void *scratch = new_scratch(job);
    if (job->scratch_size && !scratch) return -1;
    work work;
    share_out(&work, job);
    int shared = 0, emptied = 0;
    /* While another caller has the workers, this one works alone and keeps asking. */
    do {
        shared = shared || try_to_share(&work);
        attend(job);
    } while (run_claim(&work, 0, &emptied, scratch));
    free(scratch);
    if (!shared) return 0;

    pool.work = NULL;
    for (int64_t start = mc_now(); pool.inside;) {
        int64_t waited = mc_now() - start;
        if (waited < SPIN_NS / 10) relax();
        else if (waited < 10 * SPIN_NS) mc_yield();
        else mc_nap(NAP_NS);
        attend(job);
    }
    pool.taken = 0;
    return 0;
}

/* A child of fork has none of its parent's workers. */
static void reset(void) {
    pool.taken = pool.inside = pool.sleeping = pool.started = 0;
    pool.work = NULL;
}

void mc_threads_init(void) {
    mc_system_init();
    mc_in_forked_child(reset);
}

void mc_threads_configure(int count, int flush_denormal) {
    wanted = count;
    flushes = flush_denormal;
}

int mc_threads_count(void) { return wanted; }
