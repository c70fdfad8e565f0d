/* Lanes, and the record that each block keeps of the work that uses it. */
#include "launch.h"

/* Beyond this many ranges of one block on one lane, ranges are merged. That can only add waits. */
#define MAX_RANGES 16

/* The current lane of `device`; if that is NULL, of the current device, or else of the one that `fallback` names.
   A borrowed reference, or NULL without an exception. */
Lane *find_lane(PyObject *device, PyObject *fallback) {
    PyObject *chosen = NULL, *lane = NULL;
    if (device && !(device = PyDict_GetItem(named_devices, device))) return NULL;
    if (PyContextVar_Get(selection, NULL, &chosen) < 0) {
        PyErr_Clear();
        return NULL;
    }
    if (!device && chosen && PyTuple_GET_ITEM(chosen, 0) != Py_None) device = PyTuple_GET_ITEM(chosen, 0);
    if (!device) device = PyDict_GetItem(named_devices, fallback);
    if (device && chosen) lane = PyDict_GetItem(PyTuple_GET_ITEM(chosen, 1), device);
    if (device && !lane) lane = PyDict_GetItem(default_lanes, device);
    Py_XDECREF(chosen);
    return (Lane *)lane;
}

static bool conflicts(const Use *use, int64_t low, int64_t high, bool writes) {
    return (writes || use->writes) && use->low < high && low < use->high;
}

bool must_wait(const ArrayLeaf *array, const Lane *lane, bool writes) {
    const Block *block = array->block;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        const Use *use = &block->uses[n];
        if (use->lane == lane || use->ticket <= use->lane->completed) continue;
        if (!conflicts(use, array->low, array->high, writes)) continue;
        PyObject *waited = PyDict_GetItem(lane->waited, (PyObject *)use->lane);
        if (!waited || PyLong_AsLongLong(waited) < use->ticket) return true;
    }
    return false;
}

static void drop_use(Block *block, Py_ssize_t index) {
    Lane *lane = block->uses[index].lane;
    block->uses[index] = block->uses[--block->use_count];
    Py_DECREF(lane);
}

/* Records that the lane's latest work uses the array. */
int note_use(const ArrayLeaf *array, Lane *lane, bool writes) {
    Block *block = array->block;
    Use fresh = {lane, lane->issued, array->low, array->high, writes};
    if (fresh.low == fresh.high) return 0;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        Use *use = &block->uses[n];
        if (use->lane == lane && use->low == fresh.low && use->high == fresh.high && use->writes == writes) {
            use->ticket = fresh.ticket;
            return 0;
        }
    }
    /* Finished work stays on record while its lane has an error, which a read of the results must raise. */
    for (Py_ssize_t n = 0; n < block->use_count;) {
        const Use *use = &block->uses[n];
        if (use->ticket <= use->lane->completed && !use->lane->attention) drop_use(block, n);
        else n++;
    }
    Use *newest = NULL;
    int ranges = 0;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        Use *use = &block->uses[n];
        if (use->lane != lane || use->writes != writes) continue;
        ranges++;
        if (!newest || use->ticket > newest->ticket) newest = use;
    }
    if (ranges >= MAX_RANGES) {
        *newest = (Use){lane, fresh.ticket, Py_MIN(newest->low, fresh.low), Py_MAX(newest->high, fresh.high), writes};
        return 0;
    }
    Use *uses = PyMem_Realloc(block->uses, (size_t)(block->use_count + 1) * sizeof(Use));
    if (!uses) {
        PyErr_NoMemory();
        return -1;
    }
    block->uses = uses;
    uses[block->use_count++] = fresh;
    Py_INCREF(lane);
    return 0;
}

static PyObject *lane_note(Lane *self, PyObject *args) {
    PyObject *groups[2];
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &groups[0], &PyTuple_Type, &groups[1])) return NULL;
    if (self->immediate) Py_RETURN_NONE;
    self->issued++;
    for (int writes = 0; writes < 2; writes++) {
        for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(groups[writes]); n++) {
            View *view = (View *)PyTuple_GET_ITEM(groups[writes], n);
            if (!PyObject_TypeCheck(view, &ViewType)) return PyErr_Format(PyExc_TypeError, "expected arrays");
            if (note_use(&(ArrayLeaf){view->block, view->low, view->high}, self, writes) < 0) return NULL;
        }
    }
    Py_RETURN_NONE;
}

static int lane_traverse(Lane *self, visitproc visit, void *arg) {
    Py_VISIT(self->queue);
    Py_VISIT(self->device);
    Py_VISIT(self->home);
    Py_VISIT(self->bins);
    Py_VISIT(self->waited);
    return 0;
}

static void lane_dealloc(Lane *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->queue);
    Py_XDECREF(self->device);
    Py_XDECREF(self->home);
    Py_XDECREF(self->bins);
    Py_XDECREF(self->waited);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject LaneType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.Lane",
    .tp_basicsize = sizeof(Lane),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_traverse = (traverseproc)lane_traverse,
    .tp_dealloc = (destructor)lane_dealloc,
    .tp_methods = (PyMethodDef[]){{"note", (PyCFunction)lane_note, METH_VARARGS, NULL}, {NULL}},
    .tp_members = (PyMemberDef[]){
        {"queue", T_OBJECT, offsetof(Lane, queue)},
        {"device", T_OBJECT, offsetof(Lane, device)},
        {"home", T_OBJECT, offsetof(Lane, home)},
        {"bins", T_OBJECT, offsetof(Lane, bins)},
        {"waited", T_OBJECT, offsetof(Lane, waited)},
        {"issued", T_LONGLONG, offsetof(Lane, issued)},
        {"completed", T_LONGLONG, offsetof(Lane, completed)},
        {"handle", T_LONGLONG, offsetof(Lane, stream)},
        {"immediate", T_BOOL, offsetof(Lane, immediate)},
        {"takes_host", T_BOOL, offsetof(Lane, takes_host)},
        {"attention", T_BOOL, offsetof(Lane, attention)},
        {NULL},
    },
};

/* (lane, ticket) for each use, or for those that conflict with reading or writing a range. */
static PyObject *block_uses(Block *self, PyObject *args) {
    long long low = INT64_MIN, high = INT64_MAX;
    int writes = 1;
    if (!PyArg_ParseTuple(args, "|LLp", &low, &high, &writes)) return NULL;
    /* A collection could run code that changes the uses while they are being listed. */
    int was_collecting = PyGC_Disable();
    PyObject *found = PyList_New(0);
    for (Py_ssize_t n = 0; found && n < self->use_count; n++) {
        const Use *use = &self->uses[n];
        if (!conflicts(use, low, high, writes)) continue;
        PyObject *pair = Py_BuildValue("OL", use->lane, (long long)use->ticket);
        if (!pair || PyList_Append(found, pair) < 0) Py_CLEAR(found);
        Py_XDECREF(pair);
    }
    if (was_collecting) PyGC_Enable();
    return found;
}

static PyObject *block_forget(Block *self, PyObject *unused) {
    while (self->use_count) drop_use(self, 0);
    Py_RETURN_NONE;
}

static void block_dealloc(Block *self) {
    while (self->use_count) drop_use(self, 0);
    PyMem_Free(self->uses);
    Py_XDECREF(self->device);
    Py_XDECREF(self->memory);
    Py_XDECREF(self->bin);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject BlockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.Block",
    .tp_basicsize = sizeof(Block),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)block_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"uses", (PyCFunction)block_uses, METH_VARARGS, NULL},
        {"forget", (PyCFunction)block_forget, METH_NOARGS, NULL},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"device", T_OBJECT, offsetof(Block, device)},
        {"memory", T_OBJECT, offsetof(Block, memory)},
        {"bin", T_OBJECT, offsetof(Block, bin)},
        {"address", T_LONGLONG, offsetof(Block, address)},
        {"lent_low", T_LONGLONG, offsetof(Block, lent_low)},
        {"lent_high", T_LONGLONG, offsetof(Block, lent_high)},
        {"exposed", T_PYSSIZET, offsetof(Block, exposed)},
        {"closed", T_BOOL, offsetof(Block, closed)},
        {"has_pointers", T_BOOL, offsetof(Block, has_pointers)},
        {NULL},
    },
};
