#define _GNU_SOURCE
#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

enum {
    SPIN_NS = 200 * 1000,
    NAP_NS = 50 * 1000,
    ATTEND_NS = 50 * 1000 * 1000,
    STACK_BYTES = 8 << 20,
    SCRATCH_ALIGNMENT = 64,
};

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { IEEE_MODE = 0x1f80, FLUSH_BITS = 0x8040 };
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static void relax(void) { _mm_pause(); }
#elif defined(__aarch64__)
enum { IEEE_MODE = 0, FLUSH_BITS = 1 << 24 };
static uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static void relax(void) { __asm__ volatile("yield"); }
#else
#error "manycore runs on x86-64 and AArch64"
#endif

static atomic_int wanted = 1;
static atomic_int flushes;

static struct {
    atomic_int taken; /* by the one caller whose job the workers serve */
    _Atomic(mc_job *) job;
    atomic_uint generation;
    atomic_int inside;   /* workers that may be looking at `job` */
    atomic_int sleeping;
    int started;         /* guarded by `taken` */
    pthread_mutex_t lock;
    pthread_cond_t wake;
} pool;

int64_t mc_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void *new_scratch(const mc_job *job) {
    size_t lines = ((size_t)job->scratch_size + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT;
    return lines ? aligned_alloc(SCRATCH_ALIGNMENT, lines * SCRATCH_ALIGNMENT) : NULL;
}

/* Runs one claim of neighbouring tasks. Claims shrink towards the end, so that the threads finish together. */
static int run_claim(mc_job *job, void *scratch) {
    int64_t left = job->tasks - atomic_load_explicit(&job->next, memory_order_relaxed);
    if (left <= 0 || atomic_load_explicit(job->stop, memory_order_relaxed)) return 0;
    int64_t count = left / (4 * wanted);
    count = count < 1 ? 1 : count > job->most_per_claim ? job->most_per_claim : count;
    int64_t first = atomic_fetch_add_explicit(&job->next, count, memory_order_relaxed);

    uint64_t outer = float_mode();
    set_float_mode(IEEE_MODE | (flushes ? FLUSH_BITS : 0));
    for (int64_t task = first; task < first + count && task < job->tasks; task++) {
        if (atomic_load_explicit(job->stop, memory_order_relaxed)) break;
        job->run(job, task, scratch);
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
    pthread_mutex_lock(&pool.lock);
    pool.sleeping++;
    while (pool.generation == seen) pthread_cond_wait(&pool.wake, &pool.lock);
    pool.sleeping--;
    pthread_mutex_unlock(&pool.lock);
}

static void *worker(void *argument) {
    int number = (int)(intptr_t)argument;
    for (;;) {
        unsigned seen = pool.generation;
        pool.inside++;
        mc_job *job = pool.job;
        if (job && number < wanted) {
            void *scratch = new_scratch(job);
            while ((scratch || !job->scratch_size) && run_claim(job, scratch)) {}
            free(scratch);
        }
        pool.inside--;
        await_generation_after(seen, number < wanted);
    }
    return NULL;
}

/* A worker that can't be started only leaves more for the others. */
static void start_workers(void) {
    pthread_attr_t attributes;
    sigset_t all, outer;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &outer);
    for (pthread_t thread; pool.started + 1 < wanted; pool.started++) {
        if (pthread_create(&thread, &attributes, worker, (void *)(intptr_t)(pool.started + 1))) break;
    }
    pthread_sigmask(SIG_SETMASK, &outer, NULL);
    pthread_attr_destroy(&attributes);
}

static int try_to_share(mc_job *job) {
    if (wanted < 2 || job->tasks - job->next < 2 || atomic_exchange(&pool.taken, 1)) return 0;
    pool.job = job;
    pool.generation++;
    if (pool.started + 1 < wanted) start_workers();
    if (pool.sleeping) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    return 1;
}

static void attend(mc_job *job, int64_t *due) {
    if (!job->attend) return;
    int64_t time = mc_now();
    if (*due && time < *due) return;
    if (*due) job->attend(job);
    *due = time + ATTEND_NS;
}

int mc_threads_run(mc_job *job) {
    void *scratch = new_scratch(job);
    if (job->scratch_size && !scratch) return -1;
    int shared = 0;
    int64_t due = 0;
    /* While another caller has the workers, this one works alone and keeps asking. */
    do {
        shared = shared || try_to_share(job);
        attend(job, &due);
    } while (run_claim(job, scratch));
    free(scratch);
    if (!shared) return 0;

    pool.job = NULL;
    for (int64_t start = mc_now(); pool.inside;) {
        int64_t waited = mc_now() - start;
        if (waited < SPIN_NS / 10) relax();
        else if (waited < 10 * SPIN_NS) sched_yield();
        else nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        attend(job, &due);
    }
    pool.taken = 0;
    return 0;
}

/* A child of fork has none of its parent's workers. */
static void reset(void) {
    pool.taken = pool.inside = pool.sleeping = pool.started = 0;
    pool.job = NULL;
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

void mc_threads_init(void) {
    reset();
    pthread_atfork(NULL, NULL, reset);
}

void mc_threads_configure(int count, int flush_denormal) {
    wanted = count;
    flushes = flush_denormal;
}

int mc_threads_count(void) { return wanted; }
