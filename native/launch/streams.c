/* The state of a stream, and the record that each block keeps of the work that uses it. */
#include "launch.h"

/* Beyond this many ranges of one block on one stream, ranges are merged. That can only add waits. */
#define MAX_RANGES 16

/* Like PyDict_GetItem, which is slower since it saves any exception first. */
static PyObject *item_of(PyObject *dict, PyObject *key) {
    PyObject *item = PyDict_GetItemWithError(dict, key);
    if (!item) PyErr_Clear();
    return item;
}

/* The current stream of `device`; if that is NULL, of the current device, or else of the one that `fallback` names.
   A borrowed reference, or NULL without an exception. */
StreamState *find_state(PyObject *device, PyObject *fallback) {
    PyObject *chosen = NULL, *state = NULL;
    if (device && !(device = item_of(named_devices, device))) return NULL;
    if (PyContextVar_Get(selection, NULL, &chosen) < 0) {
        PyErr_Clear();
        return NULL;
    }
    if (!device && chosen && PyTuple_GET_ITEM(chosen, 0) != Py_None) device = PyTuple_GET_ITEM(chosen, 0);
    if (!device) device = item_of(named_devices, fallback);
    if (device && chosen) state = item_of(PyTuple_GET_ITEM(chosen, 1), device);
    if (device && !state) state = item_of(default_states, device);
    Py_XDECREF(chosen);
    return (StreamState *)state;
}

PyObject *current_state(PyObject *module, PyObject *device) {
    PyObject *state = (PyObject *)find_state(device, Py_None);
    return Py_NewRef(state ? state : Py_None);
}

/* The stream of a launch, given its `stream` and its `device` or that of its arrays. A new reference, or NULL without
   an exception. */
StreamState *choose_state(PyObject *stream, PyObject *device) {
    static PyObject *name;
    if (!stream) return (StreamState *)Py_XNewRef(find_state(device, Py_None));
    PyObject *state = name || (name = PyUnicode_InternFromString("_state")) ? PyObject_GetAttr(stream, name) : NULL;
    if (!state) PyErr_Clear();
    else if (!PyObject_TypeCheck(state, &StreamStateType)) Py_CLEAR(state);
    return (StreamState *)state;
}

/* What takes the calling thread's commands: a borrowed reference, or NULL. None if there is no memory to look. */
PyObject *thread_recorder(void) {
    if (!PyDict_GET_SIZE(recorders)) return NULL;
    PyObject *thread = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    PyObject *found = thread ? PyDict_GetItem(recorders, thread) : Py_None;
    if (!thread) PyErr_Clear();
    Py_XDECREF(thread);
    return found;
}

/* Whether the calling thread may be capturing a graph or taking a gradient. */
bool is_recording(void) { return thread_recorder() != NULL; }

bool are_allocations_seen(void) {
    static PyObject *name;
    PyObject *recorder = thread_recorder();
    if (!recorder) return false;
    if (!name) name = PyUnicode_InternFromString("sees_allocations");
    PyObject *answer = name ? PyObject_GetAttr(recorder, name) : NULL;
    if (!answer) PyErr_Clear();
    Py_XDECREF(answer);
    return answer != Py_False;
}

/* The guest's current stream if that is being captured, or else NULL. Its default stream can't be. */
void *captured_guest(const StreamState *state) {
    mc_probe *probe = (mc_probe *)(uintptr_t)state->probe;
    PyObject *answer = probe && state->guest ? PyObject_CallNoArgs(state->guest) : NULL;
    void *stream = answer ? PyLong_AsVoidPtr(answer) : NULL;
    Py_XDECREF(answer);
    if (!stream && PyErr_Occurred()) forget_error();
    return stream && probe->is_captured(probe, stream) ? stream : NULL;
}

/* (a state of its device, its handle) for a current stream, ours or a guest's, that is being captured. Or None. */
PyObject *captured_stream(PyObject *module, PyObject *unused) {
    PyObject *chosen, *state, *found = NULL;
    void *stream = NULL;
    if (PyContextVar_Get(selection, NULL, &chosen) < 0) return NULL;
    for (Py_ssize_t n = 0; !found && chosen && PyDict_Next(PyTuple_GET_ITEM(chosen, 1), &n, NULL, &state);)
        if (is_captured((StreamState *)state)) found = state, stream = (void *)(intptr_t)((StreamState *)state)->stream;
    for (Py_ssize_t n = 0; !found && PyDict_Next(default_states, &n, NULL, &state);)
        if (((StreamState *)state)->guest && (stream = captured_guest((StreamState *)state))) found = state;
    found = found ? Py_BuildValue("ON", found, PyLong_FromVoidPtr(stream)) : Py_NewRef(Py_None);
    Py_XDECREF(chosen);
    return found;
}

static bool conflicts(const Use *use, int64_t low, int64_t high, bool writes) {
    return (writes || use->writes) && use->low < high && low < use->high;
}

/* Whether new work on the stream doesn't yet come after a use. */
static bool must_wait(const StreamState *state, const Use *use) {
    if (use->state == state || use->ticket <= use->state->completed) return false;
    PyObject *waited = PyDict_GetItem(state->waited, (PyObject *)use->state);
    return !waited || PyLong_AsLongLong(waited) < use->ticket;
}

/* (state, ticket) for each use that conflicts with an access to a range; given `waiter`, if that must wait for it. */
static PyObject *list_uses(const Block *block, int64_t low, int64_t high, bool writes, const StreamState *waiter) {
    /* A collection could run code that changes the uses while they are being listed. */
    int was_collecting = PyGC_Disable();
    PyObject *found = PyList_New(0);
    for (Py_ssize_t n = 0; found && n < block->use_count; n++) {
        const Use *use = &block->uses[n];
        if (!conflicts(use, low, high, writes) || (waiter && !must_wait(waiter, use))) continue;
        PyObject *pair = Py_BuildValue("OL", use->state, (long long)use->ticket);
        if (!pair || PyList_Append(found, pair) < 0) Py_CLEAR(found);
        Py_XDECREF(pair);
    }
    if (was_collecting) PyGC_Enable();
    return found;
}

/* Whether work on the stream can use the array with nothing to refuse, to stage or to wait for. */
bool is_ready(const ArrayLeaf *array, const StreamState *state, bool writes) {
    const Block *block = array->block;
    if (writes && !array->writable) return false;
    if (!block) return state->takes_host && !PyList_GET_SIZE(in_flight);
    if (block->device != state->device || block->closed || (block->exposed && !state->immediate)) return false;
    if (block->watch && ((writes && block->is_kept) || (block->tracker && block->tracker != PyThread_get_thread_ident())))
        return false;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        const Use *use = &block->uses[n];
        if (must_wait(state, use) && conflicts(use, array->low, array->high, writes)) return false;
    }
    return true;
}

/* ready_state(stream, device, views, written): the stream of a launch that can go ahead as it is, or None. */
PyObject *ready_state(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 4 || !PyList_Check(args[2]) || !PyBytes_Check(args[3]) || Py_SIZE(args[2]) != Py_SIZE(args[3]))
        return PyErr_Format(PyExc_TypeError, "expected a stream, a device, a list of arrays and a byte for each");
    PyObject *device = args[1] == Py_None ? NULL : args[1];
    for (Py_ssize_t n = 0; n < PyList_GET_SIZE(args[2]); n++) {
        if (!PyObject_TypeCheck(PyList_GET_ITEM(args[2], n), &ViewType)) Py_RETURN_NONE;
        if (!device) device = ((View *)PyList_GET_ITEM(args[2], n))->block->device;
    }
    StreamState *state = choose_state(args[0] == Py_None ? NULL : args[0], device);
    bool ready = state && state->home != Py_None && is_undisturbed(state);
    for (Py_ssize_t n = 0; ready && n < PyList_GET_SIZE(args[2]); n++) {
        const View *view = (View *)PyList_GET_ITEM(args[2], n);
        ArrayLeaf array = {view->block, view->low, view->high, view->writable && !tensor_behind((PyObject *)view)};
        ready = is_ready(&array, state, PyBytes_AS_STRING(args[3])[n]);
    }
    if (ready) return (PyObject *)state;
    Py_XDECREF(state);
    Py_RETURN_NONE;
}

static void drop_use(Block *block, Py_ssize_t index) {
    StreamState *state = block->uses[index].state;
    block->uses[index] = block->uses[--block->use_count];
    Py_DECREF(state);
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

/* Adds the calling thread to the stream's authors, and gives its bit. */
static uint64_t sign_work(StreamState *state) {
    static unsigned long latest;
    static uint64_t bit;
    unsigned long thread = PyThread_get_thread_ident();
    if (thread != latest) bit = find_bit(latest = thread);
    state->authors |= bit;
    return bit;
}

/* Records that the stream's latest work uses the array. */
static int note_use(const ArrayLeaf *array, StreamState *state, bool writes) {
    Block *block = array->block;
    Use fresh = {state, state->issued, array->low, array->high, writes};
    if (fresh.low == fresh.high) return 0;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        Use *use = &block->uses[n];
        if (use->state == state && use->low == fresh.low && use->high == fresh.high && use->writes == writes) {
            use->ticket = fresh.ticket;
            return 0;
        }
    }
    /* Finished work stays on record while its stream has an error, which a read of the results must raise. */
    for (Py_ssize_t n = 0; n < block->use_count;) {
        const Use *use = &block->uses[n];
        if (use->ticket <= use->state->completed && !use->state->attention) drop_use(block, n);
        else n++;
    }
    Use *newest = NULL;
    int ranges = 0;
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        Use *use = &block->uses[n];
        if (use->state != state || use->writes != writes) continue;
        ranges++;
        if (!newest || use->ticket > newest->ticket) newest = use;
    }
    if (ranges >= MAX_RANGES) {
        *newest = (Use){state, fresh.ticket, Py_MIN(newest->low, fresh.low), Py_MAX(newest->high, fresh.high), writes};
        return 0;
    }
    Use *uses = PyMem_Realloc(block->uses, (size_t)(block->use_count + 1) * sizeof(Use));
    if (!uses) {
        PyErr_NoMemory();
        return -1;
    }
    block->uses = uses;
    uses[block->use_count++] = fresh;
    Py_INCREF(state);
    return 0;
}

/* Draws a ticket for work that may have been queued, and records it in the blocks of the work's device arrays. */
int note_work(StreamState *state, const ArrayLeaf *arrays, Py_ssize_t count, const char *written) {
    if (state->immediate) return 0;
    state->issued++;
    uint64_t authors = sign_work(state);
    for (Py_ssize_t n = 0; n < count; n++)
        if (arrays[n].block) authors |= arrays[n].block->authors;
    for (Py_ssize_t n = 0; n < count; n++) {
        if (!arrays[n].block) continue;
        if (written[n]) arrays[n].block->authors = authors;
        if (note_use(&arrays[n], state, written[n]) < 0) return -1;
    }
    return 0;
}

/* note(views, written): `note_work` for Python.

   Ctrl-C can strike at the start of any Python function and after any call. So this and `hold` are native, and are
   called first thing in a `finally`, with arguments that need no call. */
static PyObject *state_note(StreamState *self, PyObject *args) {
    PyObject *views;
    const char *written;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!y#", &PyList_Type, &views, &written, &count)) return NULL;
    count = Py_MIN(count, PyList_GET_SIZE(views));
    ArrayLeaf *arrays = PyMem_Calloc((size_t)count, sizeof *arrays);
    if (!arrays) return PyErr_NoMemory();
    for (Py_ssize_t n = 0; n < count; n++) {
        const View *view = (View *)PyList_GET_ITEM(views, n);
        if (PyObject_TypeCheck(view, &ViewType)) arrays[n] = (ArrayLeaf){view->block, view->low, view->high};
    }
    int status = note_work(self, arrays, count, written);
    PyMem_Free(arrays);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* hold(thing): keeps it alive until the work so far is done. */
static PyObject *state_hold(StreamState *self, PyObject *thing) {
    if (self->issued <= self->completed) Py_RETURN_NONE;
    return PyObject_CallMethod(self->held, "append", "((LO))", self->issued, thing);
}

/* hazards(view, writes): the uses that the stream must wait for before it reads, or writes, the view. */
static PyObject *state_hazards(StreamState *self, PyObject *args) {
    View *view;
    int writes;
    if (!PyArg_ParseTuple(args, "O!p", &ViewType, &view, &writes)) return NULL;
    return list_uses(view->block, view->low, view->high, writes, self);
}

static PyObject *state_is_captured(StreamState *self, PyObject *unused) { return PyBool_FromLong(is_captured(self)); }

static int state_traverse(StreamState *self, visitproc visit, void *arg) {
    Py_VISIT(self->queue);
    Py_VISIT(self->device);
    Py_VISIT(self->home);
    Py_VISIT(self->bins);
    Py_VISIT(self->waited);
    Py_VISIT(self->held);
    Py_VISIT(self->guest);
    return 0;
}

static void state_dealloc(StreamState *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->queue);
    Py_XDECREF(self->device);
    Py_XDECREF(self->home);
    Py_XDECREF(self->bins);
    Py_XDECREF(self->waited);
    Py_XDECREF(self->held);
    Py_XDECREF(self->guest);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject StreamStateType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.StreamStateBase",
    .tp_basicsize = sizeof(StreamState),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_traverse = (traverseproc)state_traverse,
    .tp_dealloc = (destructor)state_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"note", (PyCFunction)state_note, METH_VARARGS, NULL},
        {"hazards", (PyCFunction)state_hazards, METH_VARARGS, NULL},
        {"hold", (PyCFunction)state_hold, METH_O, NULL},
        {"is_captured", (PyCFunction)state_is_captured, METH_NOARGS, NULL},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"queue", T_OBJECT, offsetof(StreamState, queue)},
        {"device", T_OBJECT, offsetof(StreamState, device)},
        {"home", T_OBJECT, offsetof(StreamState, home)},
        {"bins", T_OBJECT, offsetof(StreamState, bins)},
        {"waited", T_OBJECT, offsetof(StreamState, waited)},
        {"held", T_OBJECT, offsetof(StreamState, held)},
        {"issued", T_LONGLONG, offsetof(StreamState, issued)},
        {"completed", T_LONGLONG, offsetof(StreamState, completed)},
        {"handle", T_LONGLONG, offsetof(StreamState, stream)},
        {"authors", T_ULONGLONG, offsetof(StreamState, authors)},
        {"probe", T_ULONGLONG, offsetof(StreamState, probe)},
        {"is_shared", T_BOOL, offsetof(StreamState, is_shared)},
        {"guest", T_OBJECT, offsetof(StreamState, guest)},
        {"immediate", T_BOOL, offsetof(StreamState, immediate)},
        {"takes_host", T_BOOL, offsetof(StreamState, takes_host)},
        {"runs_on_host", T_BOOL, offsetof(StreamState, runs_on_host)},
        {"attention", T_BOOL, offsetof(StreamState, attention)},
        {NULL},
    },
};

/* (state, ticket) for each use, or for those that conflict with reading or writing a range. */
static PyObject *block_uses(Block *self, PyObject *args) {
    long long low = INT64_MIN, high = INT64_MAX;
    int writes = 1;
    if (!PyArg_ParseTuple(args, "|LLp", &low, &high, &writes)) return NULL;
    return list_uses(self, low, high, writes, NULL);
}

/* hold(extent, thing): keeps it alive until all work on the range (low, high) is done. */
static PyObject *block_hold(Block *self, PyObject *args) {
    PyObject *extent, *thing;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &extent, &thing)) return NULL;
    PyObject *uses = block_uses(self, extent), *result = uses ? Py_NewRef(Py_None) : NULL;
    for (Py_ssize_t n = 0; result && n < PyList_GET_SIZE(uses); n++)
        Py_SETREF(result, state_hold((StreamState *)PyTuple_GET_ITEM(PyList_GET_ITEM(uses, n), 0), thing));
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
    Py_XDECREF(self->watch);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject BlockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.BlockBase",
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
        {"watch", T_OBJECT, offsetof(Block, watch)},
        {"tracker", T_ULONG, offsetof(Block, tracker)},
        {"is_kept", T_BOOL, offsetof(Block, is_kept)},
        {"address", T_LONGLONG, offsetof(Block, address)},
        {"arrays", T_PYSSIZET, offsetof(Block, arrays), READONLY},
        {"lent_low", T_LONGLONG, offsetof(Block, lent_low)},
        {"lent_high", T_LONGLONG, offsetof(Block, lent_high)},
        {"authors", T_ULONGLONG, offsetof(Block, authors), READONLY},
        {"exposed", T_PYSSIZET, offsetof(Block, exposed)},
        {"closed", T_BOOL, offsetof(Block, closed)},
        {"is_plain", T_BOOL, offsetof(Block, is_plain)},
        {"has_pointers", T_BOOL, offsetof(Block, has_pointers)},
        {NULL},
    },
};
