/* Our handler of SIGINT stands in front of Python's only while that would raise KeyboardInterrupt, since a launch that
   has been stopped can't go on. `signal.signal` takes ours away. */
#include <Python.h>
#include <pthread.h>
#include <signal.h>

#include "interrupts.h"
#include "threads.h"

/* Asking for the current handler is a system call, which short launches should not each pay for. */
enum { RECHECK_NS = 1000 * 1000 };

static void (*pythons_handler)(int);
static pthread_t main_thread; /* set with `pythons_handler` */
static _Atomic(mc_watch *) watched;
static atomic_int handling; /* handlers, on any thread, that may be looking at `watched` */

static void on_interrupt(int number) {
    pythons_handler(number);
    handling++;
    mc_watch *watch = watched;
    if (watch) *watch->stop = watch->is_tripped = 1;
    handling--;
}

/* Whether Ctrl-C raises KeyboardInterrupt on this thread; -1 on an error. */
static int raises_here(void) {
    PyObject *signal = PyImport_ImportModule("_signal");
    PyObject *usual = signal ? PyObject_GetAttrString(signal, "default_int_handler") : NULL;
    PyObject *current = usual ? PyObject_CallMethod(signal, "getsignal", "i", SIGINT) : NULL;
    PyObject *threading = current ? PyImport_ImportModule("threading") : NULL;
    PyObject *first = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = first ? PyObject_GetAttrString(first, "ident") : NULL;
    int answer = ident ? current == usual && PyLong_AsUnsignedLongMask(ident) == PyThread_get_thread_ident() : -1;
    PyObject *taken[] = {signal, usual, current, threading, first, ident};
    for (size_t n = 0; n < Py_ARRAY_LENGTH(taken); n++) Py_XDECREF(taken[n]);
    return answer;
}

static int install(void) {
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    if (action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return 0;
    /* Any later handler but Python's is ours, or may call ours. */
    if (pythons_handler && action.sa_handler != pythons_handler) return 0;
    int raises = raises_here();
    if (raises <= 0) return raises;
    pythons_handler = action.sa_handler;
    main_thread = pthread_self();
    action.sa_handler = on_interrupt;
    sigaction(SIGINT, &action, NULL);
    return 0;
}

static int is_main_thread(void) { return pythons_handler && pthread_equal(main_thread, pthread_self()); }

int mc_watch_begin(mc_watch *watch, atomic_int *stop) {
    static _Thread_local int64_t due;
    int64_t time = mc_now();
    if (time >= due) {
        due = time + RECHECK_NS;
        if (install() < 0) return -1;
    }
    *watch = (mc_watch){stop, 0, watched};
    if (is_main_thread()) watched = watch;
    return 0;
}

int mc_watch_end(mc_watch *watch) {
    if (watched != watch) return 0;
    watched = watch->outer;
    while (handling) {}
    if (!watch->is_tripped) return 0;
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    return -1;
}

/* The thread that forks is the child's main thread. */
static void after_fork(void) {
    if (!is_main_thread()) watched = NULL;
    main_thread = pthread_self();
    handling = 0;
}

void mc_interrupts_init(void) { pthread_atfork(NULL, NULL, after_fork); }
