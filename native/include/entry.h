/* How the runtime's native launch path calls a back end without passing through Python. */
#ifndef MANYCORE_ENTRY_H
#define MANYCORE_ENTRY_H

#include <stdint.h>

#define MC_ENTRY_CAPSULE "manycore.entry"

/* The header of the argument block, as in compiler/signature.py. */
enum { MC_GRID_WORD = 0, MC_DISJOINT_WORD = 3, MC_HEADER_WORDS = 4 };

enum {
    MC_FAILED = -1,  /* a Python exception is set */
    MC_LAUNCHED = 0,
    MC_REPORTED = 1, /* launched, and the queue's reports() has something to take */
};

typedef struct mc_entry mc_entry;
struct mc_entry {
    /* Means what hal.Queue.launch means. Called with the GIL, which it may release for a while.
       `queue` is the queue's entry_handle, and `group` is NULL or three sizes. */
    int (*launch)(mc_entry *self, void *queue, const int64_t *words, const int64_t *group);
};

/* What hal.Queue.probe points to. */
typedef struct mc_probe mc_probe;
struct mc_probe {
    /* Whether another library is capturing a stream of the queue's device in a graph. */
    int (*is_captured)(mc_probe *self, void *stream);
};

#endif
