/* Reaches launches from outside: the main thread's, to run Python's signal handlers, and those of the other threads,
   to stop them when Python ends. */
#ifndef MANYCORE_INTERRUPTS_H
#define MANYCORE_INTERRUPTS_H

#include <stdatomic.h>

typedef struct mc_watch {
    atomic_int *flags; /* the launch's */
    int is_main, is_halted;
    struct mc_watch *earlier; /* the main thread has several if a signal handler launches during a launch */
} mc_watch;

void mc_interrupts_init(void);

/* All need the GIL. From its beginning on, a launch of the main thread is given MC_ATTEND now and then. */
void mc_watch_begin(mc_watch *watch, atomic_int *flags);
/* Gives -1, with SystemExit set, if the launch was halted. */
int mc_watch_end(mc_watch *watch);
/* Stops the launches of all threads but the main one, and refuses their later ones. Tells whether any has yet to end. */
int mc_halt(void);

#endif
