/* Cuts a grid into tasks, and each task into parts for a kernel's fast and general versions. */
#ifndef MANYCORE_GRID_H
#define MANYCORE_GRID_H

#include "copies.h"
#include "evaluator.h"
#include "threads.h"

typedef struct mc_context mc_context;
/* Generated code reads this: see compiler/targets/llvm/abi.py. */
struct mc_context {
    atomic_int flags; /* the job's */
    int32_t streams; /* whether stores that may bypass the cache should */
    void (*report)(mc_context *context, int32_t site, int32_t is_fault, const int64_t *item_and_values, int32_t count);
    int32_t copied; /* a bit for each of the schedule's summed arrays of which the thread has its own copy */
    void (*heed)(mc_context *context); /* long loops call it if a flag is set */
};

typedef void (*mc_function)(const int64_t *words, const int64_t start[3], const int64_t stop[3], mc_context *context,
                            void *scratch);

/* The fields of `GridPlan` in compiler/targets/llvm/abi.py. */
typedef struct {
    int64_t fast_step[3], general_step[3];
    int64_t has_groups, cost, is_bounded, tile_columns, scratch_size, output_word, output_ndim, output_size;
    int64_t word_count, adds_adjoints;
    mc_summed summed[MC_MAX_SUMMED];
} mc_schedule;

typedef struct {
    mc_function fast, edge, general;
    const mc_step *guard;
    size_t guard_steps;
    mc_schedule schedule;
} mc_code;

typedef struct { int64_t start[3], stop[3]; } mc_box;

typedef struct {
    mc_job job;
    mc_context context;
    const mc_code *code;
    const int64_t *words;
    mc_box box;      /* what is to run */
    mc_box interior; /* where the guard holds */
    mc_box core;     /* the part of it for wide gangs */
    int64_t tile[3], shift[3], tiles[3];
    int is_brief;    /* not worth waking a worker or releasing the GIL for */
    mc_copies *copies;
} mc_launch;

/* Fills in all but `job.attend` and the context's functions. Returns -1 if the grid has too many tiles to count.
   `slice` is NULL for the whole grid, or else a box of whole groups, which is cut as the whole grid would be. */
int mc_plan(mc_launch *launch, const mc_code *code, const int64_t *words, const mc_box *slice, int threads);
/* Returns -1 if there is no memory. */
int mc_run(mc_launch *launch);

#endif
