/* Lets Ctrl-C stop a launch while the main thread is inside a kernel's loop, where it can't ask Python for signals. */
#ifndef MANYCORE_INTERRUPTS_H
#define MANYCORE_INTERRUPTS_H

#include <stdatomic.h>

typedef struct mc_watch {
    atomic_int *stop; /* Ctrl-C sets this and `is_tripped` */
    atomic_int is_tripped;
    struct mc_watch *outer; /* a signal handler may launch during a launch */
} mc_watch;

void mc_interrupts_init(void);

/* Both need the GIL, and return -1 with a Python exception set. After Ctrl-C, that is KeyboardInterrupt. */
int mc_watch_begin(mc_watch *watch, atomic_int *stop);
int mc_watch_end(mc_watch *watch);

#endif
