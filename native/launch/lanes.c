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

/* The lane of a launch, given its `stream` and its `device` or that of its arrays. A new reference, or NULL without
   an exception. */
Lane *choose_lane(PyObject *stream, PyObject *device) {
    static PyObject *name;
    if (!stream) return (Lane *)Py_XNewRef(find_lane(device, Py_None));
    PyObject *lane = name || (name = PyUnicode_InternFromString("_lane")) ? PyObject_GetAttr(stream, name) : NULL;
    if (!lane) PyErr_Clear();
    else if (!PyObject_TypeCheck(lane, &LaneType)) Py_CLEAR(lane);
    return (Lane *)lane;
}

static bool conflicts(const Use *use, int64_t low, int64_t high, bool writes) {
    return (writes || use->writes) && use->low < high && low < use->high;
}

/* Whether work on the lane can use the array with nothing to refuse, to stage or to wait for. */
bool is_ready(const ArrayLeaf *array, const Lane *lane, bool writes) {
    const Block *block = array->block;
    if (writes && !array->writable) return false;
    if (!block) return lane->takes_host && !PyList_GET_SIZE(in_flight);
    if (block->device != lane->device || block->closed || (block->exposed && !lane->immediate)) return false;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        const Use *use = &block->uses[n];
        if (use->lane == lane || use->ticket <= use->lane->completed) continue;
        if (!conflicts(use, array->low, array->high, writes)) continue;
        PyObject *waited = PyDict_GetItem(lane->waited, (PyObject *)use->lane);
        if (!waited || PyLong_AsLongLong(waited) < use->ticket) return false;
    }
    return true;
}

/* ready_lane(stream, device, views, written): the lane of a launch that can go ahead as it is, or None. */
PyObject *ready_lane(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 4 || !PyList_Check(args[2]) || !PyBytes_Check(args[3]) || Py_SIZE(args[2]) != Py_SIZE(args[3]))
        return PyErr_Format(PyExc_TypeError, "expected a stream, a device, a list of arrays and a byte for each");
    PyObject *device = args[1] == Py_None ? NULL : args[1];
    for (Py_ssize_t n = 0; n < PyList_GET_SIZE(args[2]); n++) {
        if (!PyObject_TypeCheck(PyList_GET_ITEM(args[2], n), &ViewType)) Py_RETURN_NONE;
        if (!device) device = ((View *)PyList_GET_ITEM(args[2], n))->block->device;
    }
    Lane *lane = choose_lane(args[0] == Py_None ? NULL : args[0], device);
    bool ready = lane && lane->home != Py_None && !lane->attention && !PyList_GET_SIZE(profiles);
    for (Py_ssize_t n = 0; ready && n < PyList_GET_SIZE(args[2]); n++) {
        const View *view = (View *)PyList_GET_ITEM(args[2], n);
        ArrayLeaf array = {view->block, view->low, view->high, view->writable && !tensor_behind((PyObject *)view)};
        ready = is_ready(&array, lane, PyBytes_AS_STRING(args[3])[n]);
    }
    if (ready) return (PyObject *)lane;
    Py_XDECREF(lane);
    Py_RETURN_NONE;
}

static void drop_use(Block *block, Py_ssize_t index) {
    Lane *lane = block->uses[index].lane;
    block->uses[index] = block->uses[--block->use_count];
    Py_DECREF(lane);
}

/* Threads take the bits in turn. Two that share one may be given each other's faults. */
static uint64_t find_bit(unsigned long thread) {
    PyObject *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]); /* the launch's own */
    PyObject *key = PyLong_FromUnsignedLong(thread);
    PyObject *next = PyLong_FromUnsignedLongLong(1ull << PyDict_GET_SIZE(thread_bits) % 64);
    PyObject *found = key && next ? PyDict_SetDefault(thread_bits, key, next) : NULL;
    uint64_t bit = found ? PyLong_AsUnsignedLongLong(found) : UINT64_MAX;
    Py_XDECREF(key);
    Py_XDECREF(next);
    PyErr_Restore(error[0], error[1], error[2]);
    return bit;
}

/* Adds the calling thread to the lane's authors, and gives its bit. */
uint64_t sign_work(Lane *lane) {
    static unsigned long latest;
    static uint64_t bit;
    unsigned long thread = PyThread_get_thread_ident();
    if (thread != latest) bit = find_bit(latest = thread);
    lane->authors |= bit;
    return bit;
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

/* note(views, written): draws a ticket for work that may have been queued.

   Ctrl-C can strike at the start of any Python function and after any call. So this and `hold` are native, and are
   called first thing in a `finally`, with arguments that need no call. */
static PyObject *lane_note(Lane *self, PyObject *args) {
    PyObject *views;
    const char *written;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!y#", &PyList_Type, &views, &written, &count)) return NULL;
    if (self->immediate) Py_RETURN_NONE;
    self->issued++;
    count = Py_MIN(count, PyList_GET_SIZE(views));
    uint64_t authors = sign_work(self);
    for (Py_ssize_t n = 0; n < count; n++) {
        const View *view = (View *)PyList_GET_ITEM(views, n);
        if (PyObject_TypeCheck(view, &ViewType)) authors |= view->block->authors;
    }
    for (Py_ssize_t n = 0; n < count; n++) {
        const View *view = (View *)PyList_GET_ITEM(views, n);
        if (!PyObject_TypeCheck(view, &ViewType)) continue; /* a host array */
        if (written[n]) view->block->authors = authors;
        if (note_use(&(ArrayLeaf){view->block, view->low, view->high}, self, written[n]) < 0) return NULL;
    }
    Py_RETURN_NONE;
}

/* hold(thing): keeps it alive until the work so far is done. */
static PyObject *lane_hold(Lane *self, PyObject *thing) {
    if (self->issued <= self->completed) Py_RETURN_NONE;
    return PyObject_CallMethod(self->held, "append", "((LO))", self->issued, thing);
}

static int lane_traverse(Lane *self, visitproc visit, void *arg) {
    Py_VISIT(self->queue);
    Py_VISIT(self->device);
    Py_VISIT(self->home);
    Py_VISIT(self->bins);
    Py_VISIT(self->waited);
    Py_VISIT(self->held);
    return 0;
}

static void lane_dealloc(Lane *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->queue);
    Py_XDECREF(self->device);
    Py_XDECREF(self->home);
    Py_XDECREF(self->bins);
    Py_XDECREF(self->waited);
    Py_XDECREF(self->held);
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
    .tp_methods = (PyMethodDef[]){
        {"note", (PyCFunction)lane_note, METH_VARARGS, NULL},
        {"hold", (PyCFunction)lane_hold, METH_O, NULL},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"queue", T_OBJECT, offsetof(Lane, queue)},
        {"device", T_OBJECT, offsetof(Lane, device)},
        {"home", T_OBJECT, offsetof(Lane, home)},
        {"bins", T_OBJECT, offsetof(Lane, bins)},
        {"waited", T_OBJECT, offsetof(Lane, waited)},
        {"held", T_OBJECT, offsetof(Lane, held)},
        {"issued", T_LONGLONG, offsetof(Lane, issued)},
        {"completed", T_LONGLONG, offsetof(Lane, completed)},
        {"handle", T_LONGLONG, offsetof(Lane, stream)},
        {"authors", T_ULONGLONG, offsetof(Lane, authors)},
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

/* hold(extent, thing): keeps it alive until all work on the range (low, high) is done. */
static PyObject *block_hold(Block *self, PyObject *args) {
    PyObject *extent, *thing;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &extent, &thing)) return NULL;
    PyObject *uses = block_uses(self, extent), *result = uses ? Py_NewRef(Py_None) : NULL;
    for (Py_ssize_t n = 0; result && n < PyList_GET_SIZE(uses); n++)
        Py_SETREF(result, lane_hold((Lane *)PyTuple_GET_ITEM(PyList_GET_ITEM(uses, n), 0), thing));
    Py_XDECREF(uses);
    return result;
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
        {"hold", (PyCFunction)block_hold, METH_VARARGS, NULL},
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
        {"authors", T_ULONGLONG, offsetof(Block, authors), READONLY},
        {"exposed", T_PYSSIZET, offsetof(Block, exposed)},
        {"closed", T_BOOL, offsetof(Block, closed)},
        {"has_pointers", T_BOOL, offsetof(Block, has_pointers)},
        {NULL},
    },
};
