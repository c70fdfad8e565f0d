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
    PyObject *lengths;          /* (word, length) for each axis that an annotation fixes */
    PyObject *written, *unaligned; /* one byte for each array */
    mc_entry *entry;
    Extent group;
    int rank, word_count;
    char cooperative, live;
} Plan;

enum { FAILED = -1, MISSED = 0, LAUNCHED = 1 };

bool read_extent(PyObject *given, Extent *extent);
int launch_if_planned(PyObject *plans, StreamState *state, Arguments *arguments, const Extent *grid, const Extent *group);

#endif
