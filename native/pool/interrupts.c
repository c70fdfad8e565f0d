/* Python runs signal handlers only when the main thread asks. A clock's thread reminds it to, by a flag that kernels
   poll in their long loops. That serves every signal and every handler, and leaves them as the program set them. */
#include <Python.h>

#include "interrupts.h"
#include "system.h"
#include "threads.h"

enum { TICK_NS = 50 * 1000 * 1000, IDLE_TICKS = 20 };

static unsigned long main_thread;
static _Atomic(mc_watch *) watched; /* the main thread's latest */
static atomic_int is_looking;       /* the clock, at `watched` */
static atomic_int ticks_left;       /* until the clock's thread ends; 0 if there is none */
static mc_watch *others;
static int is_halted;

static void *tick(void *unused) {
    do {
        mc_nap(TICK_NS);
        is_looking = 1;
        mc_watch *watch = watched;
        if (watch) {
            *watch->flags |= MC_ATTEND;
            ticks_left = IDLE_TICKS;
        }
        is_looking = 0;
    } while (--ticks_left);
    return NULL;
}

static void halt(mc_watch *watch) {
    watch->is_halted = 1;
    *watch->flags |= MC_STOP;
}

void mc_watch_begin(mc_watch *watch, atomic_int *flags) {
    *watch = (mc_watch){flags, .is_main = PyThread_get_thread_ident() == main_thread};
    if (watch->is_main) {
        watch->earlier = watched;
        watched = watch;
        if (!atomic_exchange(&ticks_left, IDLE_TICKS) && !mc_start_thread(tick, NULL)) ticks_left = 0;
        return;
    }
    watch->earlier = others;
    others = watch;
    if (is_halted) halt(watch);
}

int mc_watch_end(mc_watch *watch) {
    if (watch->is_main) {
        watched = watch->earlier;
        while (is_looking) mc_yield();
        return 0;
    }
    mc_watch **link = &others;
    while (*link != watch) link = &(*link)->earlier;
    *link = watch->earlier;
    if (!watch->is_halted) return 0;
    PyErr_SetNone(PyExc_SystemExit);
    return -1;
}

int mc_halt(void) {
    is_halted = 1;
    for (mc_watch *watch = others; watch; watch = watch->earlier) halt(watch);
    return others != NULL;
}

/* The thread that forks is the child's main thread, and its only one. */
static void after_fork(void) {
    if (PyThread_get_thread_ident() != main_thread) watched = NULL;
    main_thread = PyThread_get_thread_ident();
    others = NULL;
    is_looking = ticks_left = 0;
}

static int note_main_thread(void *unused) {
    main_thread = PyThread_get_thread_ident();
    return 0;
}

void mc_interrupts_init(void) {
    Py_AddPendingCall(note_main_thread, NULL); /* only the main thread makes such calls */
    mc_in_forked_child(after_fork);
}
