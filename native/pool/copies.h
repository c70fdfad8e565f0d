/* An array that a kernel only adds to gets a copy for each thread, so that no addition needs an atomic instruction or
   another core's cache line. The copies are added to the array when the launch ends, however it ends.
   If no other launch uses the array meanwhile, the first thread adds to the array itself. */
#ifndef MANYCORE_COPIES_H
#define MANYCORE_COPIES_H

#include <stddef.h>

#include "threads.h"

enum { MC_MAX_SUMMED = 8 };

/* The fields of `Summed` in compiler/targets/llvm/abi.py. All are zero in an entry that is not used. */
typedef struct { int64_t word, ndim, size, is_float, additions, is_complex, is_exclusive; } mc_summed;

typedef struct {
    mc_job job;
    atomic_int never_stops;
    const mc_summed *summed;
    const int64_t *words;
    int64_t word_count;
    struct { int64_t lowest, length, place; } arrays[MC_MAX_SUMMED]; /* `length` is 0 for one without copies */
    char *blocks; /* for each thread: whether it is in use, the launch's words, and the copies */
    int64_t block_size;
    int threads;
} mc_copies;

/* Gives a bit for each array that it is worth copying for so many work-items. With none, nothing else may be called. */
int mc_copies_make(mc_copies *copies, const mc_summed *summed, const int64_t *words, int64_t word_count, double items,
                   int threads);
/* The launch's words, with this thread's copies in place of the arrays. */
const int64_t *mc_copies_words(mc_copies *copies, int thread);
void mc_copies_finish(mc_copies *copies);

#endif
