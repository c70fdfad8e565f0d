#ifndef MANYCORE_PLAN_H
#define MANYCORE_PLAN_H

#include "launch.h"

typedef struct {
    int rank; /* 0 if it was left out */
    int64_t sizes[3];
} Extent;

/* A loaded kernel, with the launches that it is right for. */
typedef struct {
    PyObject_HEAD
    PyObject *home;
    PyObject *kernel, *capsule;
    PyObject *key, *hidden_key; /* as key_of gives them */
    PyObject *constants;        /* (holder, name, value); the last is left out if there must be none */
    PyObject *hidden;           /* (holder, name) */
    PyObject *lengths;          /* (word, least, most), for annotations and for what the program assumes */
    PyObject *written, *unaligned; /* one byte for each array */
    mc_entry *entry;
    Extent group;
    int rank, word_count;
    char cooperative, live;
    char updates; /* an array with no axes is changed by `x += 1`, which Python refuses for a scalar */
} Plan;

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *function;
    /* None, or (the plans, the parameters' interned names, a byte for each that tells whether it is an mc.Const, and
       the `Reads` of each, or None if no argument has been an object). */
    PyObject *warm;
} Launcher;

/* UNPLANNED is a miss of `launch_if_planned` in which no plan is for these types and globals. */
enum { FAILED = -1, MISSED = 0, LAUNCHED = 1, UNPLANNED = 2 };

PyObject *device_of(const Arguments *arguments);
bool has_key(const Arguments *arguments, PyObject *pair);
bool plan_fits(const Plan *plan, const StreamState *state, const Arguments *arguments, const Extent *grid,
               const Extent *group);
Plan *find_plan(PyObject *plans, const StreamState *state, const Arguments *arguments, const Extent *grid,
                const Extent *group);
int launch_if_routine(const Plan *plan, StreamState *state, Arguments *arguments, const Extent *grid);
bool make_extent(int rank, const int64_t *sizes, Extent *extent);
bool read_extent(PyObject *given, Extent *extent);
int launch_if_planned(PyObject *plans, StreamState *state, Arguments *arguments, const Extent *grid,
                      const Extent *group);
int issue_if_planned(PyObject *kernel, PyObject *passed, PyObject *plans, StreamState *state, Arguments *arguments,
                     const Extent *grid, const Extent *group);

#endif
