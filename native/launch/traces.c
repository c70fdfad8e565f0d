/* The base of an operator: its call, which runs a trace that fits the arguments, or else calls the method `_run`.

   runtime/traces/tracing.py writes the traces, and describes their parts. */
#include "overflow.h"
#include "plan.h"

enum { KEY, NAMES, DEVICE, WRITTEN, FORMULAS, CODE, CONSTANTS, MEMOS };   /* the fields of a trace */
enum { LITERAL, ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, LESS, EQUAL };     /* the operations of formulas */
enum { CONSTANT, SLOT, INTEGER, TUPLE, VIEW };                            /* the kinds of recipe */
/* The kinds of step. */
enum { COMPUTE, CHECK, CALL, LAUNCH, ALLOCATE, RETURN, LEAVE_TO_PYTHON, LAUNCH_IF_PLANNED };

typedef struct { int64_t operation, target, a, b, is_guard, expected; } Formula;

/* Its recipes follow it, and take `size` words. The last of its `count` arguments have the keywords `names`. */
typedef struct { int64_t kind, function, names, count, size; } Step;

/* An argument, or what a step gave. All but `value` are set only for an array. */
typedef struct {
    PyObject *value;
    Block *block;
    int64_t address;
    bool writable;
} Slot;

typedef struct {
    PyObject *const *constants;
    const int64_t *code; /* the next word */
    int filled;          /* the slots so far */
    Slot slots[MAX_LEAVES];
    int64_t registers[MAX_WORDS];
} Frame;

/* Reads a call as a launch is read, and appends five words for each array: its span, whether it is writable, the
   address of its device, and that of its block where addresses are only offsets. */
static bool read_call(Arguments *arguments, PyObject *const *args, Py_ssize_t count, npy_intp *starts) {
    start_arguments(arguments);
    for (Py_ssize_t n = 0; n < count; n++) {
        if (starts) starts[n] = arguments->word_count;
        int first_key = arguments->key_count, arrays = arguments->array_count;
        if (!read_value(arguments, args[n], false, 0)) return false;
        /* Results are of the arguments' kind, so tensors have traces of their own. */
        if (arguments->array_count > arrays && !PyArray_CheckExact(args[n]) && !Py_IS_TYPE(args[n], view_class))
            arguments->key[first_key] |= TENSOR_KEY;
    }
    if (starts) starts[count] = arguments->word_count;
    if (arguments->word_count + 5 * arguments->array_count > MAX_WORDS) return false;
    for (int n = 0; n < arguments->array_count; n++) {
        const ArrayLeaf *leaf = &arguments->arrays[n];
        int64_t facts[] = {leaf->low, leaf->high, leaf->writable, leaf->block ? (intptr_t)leaf->block->device : 0,
                           (intptr_t)address_space(leaf)};
        memcpy(arguments->words + arguments->word_count, facts, sizeof facts);
        arguments->word_count += 5;
    }
    return true;
}

/* describe_call(values): (their key, the words, the first word of each value and of the facts), or None. */
PyObject *describe_call(PyObject *module, PyObject *values) {
    if (!PyTuple_Check(values)) return PyErr_Format(PyExc_TypeError, "expected a tuple");
    Arguments arguments;
    npy_intp starts[MAX_LEAVES + 1];
    Py_ssize_t count = PyTuple_GET_SIZE(values);
    if (count > MAX_LEAVES || !read_call(&arguments, PySequence_Fast_ITEMS(values), count, starts)) Py_RETURN_NONE;
    memset(arguments.words, 0, MC_HEADER_WORDS * sizeof(int64_t));
    return Py_BuildValue("NNN", pack_key(&arguments),
                         PyArray_IntTupleFromIntp(arguments.word_count, (npy_intp *)arguments.words),
                         PyArray_IntTupleFromIntp((int)count + 1, starts));
}

/* Fills the registers. False if a guard fails, or if a value doesn't fit. */
static bool evaluate(PyObject *packed, int64_t *registers) {
    const Formula *formula = (const Formula *)PyBytes_AS_STRING(packed);
    for (const Formula *end = formula + PyBytes_GET_SIZE(packed) / sizeof *formula; formula < end; formula++) {
        int64_t a = registers[formula->a], b = registers[formula->b], value = formula->expected;
        switch (formula->operation) {
        case ADD:
            if (mc_add_overflows(a, b, &value)) return false;
            break;
        case SUBTRACT:
            if (b == INT64_MIN || mc_add_overflows(a, -b, &value)) return false;
            break;
        case MULTIPLY:
            if (mc_mul_overflows(a, b, &value)) return false;
            break;
        case FLOOR_DIVIDE:
            if (!b || a == INT64_MIN) return false;
            value = a / b - (a % b && (a < 0) != (b < 0));
            break;
        case LESS: value = a < b; break;
        case EQUAL: value = a == b; break;
        }
        if (formula->is_guard && value != formula->expected) return false;
        registers[formula->target] = value;
    }
    return true;
}

typedef struct {
    const Slot *base;
    PyArray_Descr *dtype;
    int64_t address;
    int ndim;
    npy_intp axes[2 * NPY_MAXDIMS]; /* the shape, then the strides */
} Window;

/* After VIEW come the slot, the dtype, the number of axes, and the registers of the offset, shape and strides. */
static void read_window(Frame *frame, Window *window) {
    const int64_t *code = frame->code;
    window->base = &frame->slots[code[0]];
    window->dtype = (PyArray_Descr *)frame->constants[code[1]];
    window->ndim = (int)code[2];
    window->address = window->base->address + frame->registers[code[3]];
    for (int n = 0; n < 2 * window->ndim; n++) window->axes[n] = frame->registers[code[4 + n]];
    frame->code += 4 + 2 * window->ndim;
}

static PyObject *make_window(Frame *frame) {
    Window window;
    read_window(frame, &window);
    const Slot *base = window.base;
    const npy_intp *shape = window.axes, *strides = window.axes + window.ndim;
    PyObject *keeper = PyObject_TypeCheck(base->value, &ViewType) ? Py_NewRef(((View *)base->value)->keeper)
                       : PyArray_Check(base->value)               ? Py_NewRef(base->value)
                                                                  : PyTuple_Pack(1, base->value); /* a tensor */
    if (!keeper) return NULL;
    PyObject *array = base->block
        ? make_view(base->block, window.dtype, window.address, window.ndim, shape, strides, base->writable, keeper)
        : make_host_view(window.dtype, window.address, window.ndim, shape, strides, base->writable, keeper);
    Py_DECREF(keeper);
    return array;
}

/* The value of the next recipe, as a new reference. After TUPLE come its class, its length and its items' recipes. */
static PyObject *make_value(Frame *frame) {
    int64_t kind = *frame->code++;
    if (kind == VIEW) return make_window(frame);
    int64_t index = *frame->code++;
    if (kind == CONSTANT) return Py_NewRef(frame->constants[index]);
    if (kind == SLOT) return Py_NewRef(frame->slots[index].value);
    if (kind == INTEGER) return PyLong_FromLongLong(frame->registers[index]);
    PyTypeObject *type = (PyTypeObject *)frame->constants[index];
    Py_ssize_t length = *frame->code++;
    PyObject *tuple = type == &PyTuple_Type ? PyTuple_New(length) : type->tp_alloc(type, length);
    for (Py_ssize_t n = 0; tuple && n < length; n++) {
        PyObject *item = make_value(frame);
        if (item) PyTuple_SET_ITEM(tuple, n, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

/* Does what read_value would do with the value of the next recipe, without making that value. */
static bool read_recipe(Frame *frame, Arguments *arguments, bool is_constant) {
    int64_t kind = *frame->code++;
    if (kind == CONSTANT) return read_value(arguments, frame->constants[*frame->code++], is_constant, 0);
    if (kind == SLOT) return read_value(arguments, frame->slots[*frame->code++].value, is_constant, 0);
    if (!has_room(arguments)) return false;
    uint32_t *key = &arguments->key[arguments->key_count++];
    if (kind == INTEGER) {
        *key = key_code(WEAK_KEY, NPY_INT64, 0);
        arguments->words[arguments->word_count++] = frame->registers[*frame->code++];
        return true;
    }
    if (kind == VIEW) {
        Window window;
        read_window(frame, &window);
        return read_array(arguments, key, window.base->value, window.base->block, window.dtype, window.address,
                          window.ndim, window.axes, window.axes + window.ndim, window.base->writable);
    }
    arguments->objects[arguments->object_count++] = frame->constants[*frame->code++];
    int length = (int)*frame->code++;
    *key = key_code(TUPLE_KEY, length, 0);
    while (length--)
        if (!read_recipe(frame, arguments, false)) return false;
    return true;
}

/* Reads the recipe of a tuple of INTEGERs, and gives their number. A CONSTANT stands for none. */
static int read_sizes(Frame *frame, int64_t *sizes) {
    bool is_tuple = *frame->code == TUPLE;
    int count = is_tuple ? (int)frame->code[2] : 0;
    frame->code += 2 + is_tuple;
    for (int n = 0; n < count; n++, frame->code += 2) sizes[n] = frame->registers[frame->code[1]];
    return count;
}

static bool read_extent_recipe(Frame *frame, Extent *extent) {
    int64_t sizes[3];
    int rank = read_sizes(frame, sizes);
    return make_extent(rank, sizes, extent);
}

/* The arguments are the kernel's, and then the grid, the group and the device. The memo is the last plan, whose
   constants are not read again: an operator's kernels have no globals that change. A user's function may have. */
static int launch_step(Frame *frame, const Step *step, StreamState *state, Arguments *arguments, PyObject **memo) {
    PyObject *warm = ((Launcher *)frame->constants[step->function])->warm;
    if (!warm || warm == Py_None) return UNPLANNED;
    const char *is_constant = PyBytes_AS_STRING(PyTuple_GET_ITEM(warm, 2));
    Extent grid, group;
    start_arguments(arguments);
    for (int n = 0; n < step->count - 3; n++)
        if (!read_recipe(frame, arguments, is_constant[n])) return UNPLANNED;
    if (!read_extent_recipe(frame, &grid) || !read_extent_recipe(frame, &group)) return UNPLANNED;
    if (step->kind == LAUNCH_IF_PLANNED) {
        int outcome = launch_if_planned(PyTuple_GET_ITEM(Py_NewRef(warm), 0), state, arguments, &grid, &group);
        Py_DECREF(warm);
        return outcome;
    }
    Plan *plan = (Plan *)Py_NewRef(*memo); /* another thread may replace the memo while the GIL is released */
    if (*memo == Py_None || !plan->live || !plan_fits(plan, state, arguments, &grid, &group)) {
        PyObject *plans = Py_NewRef(PyTuple_GET_ITEM(warm, 0));
        Py_SETREF(plan, (Plan *)Py_XNewRef(find_plan(plans, state, arguments, &grid, &group)));
        Py_DECREF(plans);
        if (plan && PyTuple_GET_SIZE(plan->hidden)) Py_CLEAR(plan);
        if (!plan) return MISSED;
        Py_SETREF(*memo, Py_NewRef(plan));
    }
    int outcome = launch_if_routine(plan, state, arguments, &grid);
    Py_DECREF(plan);
    return outcome;
}

/* The arguments are the shape, the dtype, and the device or None for the host. NULL, and no exception, on a miss. */
static PyObject *allocate_step(Frame *frame, StreamState *state) {
    npy_intp shape[NPY_MAXDIMS];
    int ndim = read_sizes(frame, (int64_t *)shape);
    PyArray_Descr *dtype = (PyArray_Descr *)frame->constants[frame->code[1]];
    PyObject *array = frame->constants[frame->code[3]] != Py_None
        ? take_array(state, dtype, ndim, shape)
        : PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), ndim, shape, NULL, NULL, 0, NULL);
    if (!array) PyErr_Clear();
    return array;
}

/* With a memo, the function is pure, and is called only for other arguments than last time's. */
static PyObject *call_step(Frame *frame, const Step *step, PyObject **memo) {
    PyObject *values = PyTuple_New(step->count), *names = frame->constants[step->names], *result = NULL;
    for (Py_ssize_t n = 0; values && n < step->count; n++) {
        PyObject *value = make_value(frame);
        if (value) PyTuple_SET_ITEM(values, n, value);
        else Py_CLEAR(values);
    }
    if (!values) return NULL;
    if (memo && *memo != Py_None && same_value(values, PyTuple_GET_ITEM(*memo, 0))) {
        result = Py_NewRef(PyTuple_GET_ITEM(*memo, 1));
    } else {
        Py_ssize_t keywords = PyTuple_GET_SIZE(names);
        result = PyObject_Vectorcall(frame->constants[step->function], PySequence_Fast_ITEMS(values),
                                     (size_t)(step->count - keywords), keywords ? names : NULL);
        PyObject *pair = result && memo ? PyTuple_Pack(2, values, result) : NULL;
        if (pair) Py_SETREF(*memo, pair);
        else if (result && memo) Py_CLEAR(result);
    }
    Py_DECREF(values);
    return result;
}

/* Tells the thread's watcher, if it has one, of a new array. On failure it releases the array. */
static bool tell_watcher(PyObject *array) {
    PyObject *watcher = PyArray_Check(array) ? NULL : thread_recorder();
    PyObject *result = watcher ? PyObject_CallMethod(watcher, "allocated", "O", array) : NULL;
    if (watcher && !result) Py_DECREF(array);
    Py_XDECREF(result);
    return !watcher || result;
}

static Slot slot_of_new_array(PyObject *array) {
    if (PyArray_Check(array)) return (Slot){array, NULL, (intptr_t)PyArray_DATA((PyArrayObject *)array), true};
    return (Slot){array, ((View *)array)->block, ((View *)array)->address, true};
}

/* Gives the result, or NULL. If there is no exception then, no work was done, and `fits` tells whether it was this
   trace that leaves the call to Python. COMPUTE and CHECK come before all other steps, and only ALLOCATE between them
   and LAUNCH_IF_PLANNED. */
static PyObject *run_steps(Frame *frame, PyObject *trace, StreamState *state, Arguments *arguments, bool *fits) {
    PyObject **memo = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(trace, MEMOS));
    frame->constants = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(trace, CONSTANTS));
    for (const int64_t *next = (const int64_t *)PyBytes_AS_STRING(PyTuple_GET_ITEM(trace, CODE));; memo++) {
        const Step *step = (const Step *)next;
        const int64_t *recipes = frame->code = (const int64_t *)(step + 1);
        next = recipes + step->size;
        PyObject *result = NULL;
        int outcome;
        switch (step->kind) {
        case RETURN: return make_value(frame);
        case LEAVE_TO_PYTHON: *fits = true; return NULL;
        case CHECK:
            if (!same_value(frame->slots[recipes[1]].value, frame->constants[recipes[3]])) return NULL;
            result = Py_NewRef(Py_None);
            break;
        case COMPUTE:
            /* Python raises the error again, in its own order. */
            if (!(result = call_step(frame, step, memo)) && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
            if (!result) return NULL;
            break;
        case LAUNCH:
        case LAUNCH_IF_PLANNED:
            outcome = launch_step(frame, step, state, arguments, memo);
            if (outcome == FAILED || (outcome == UNPLANNED && step->kind == LAUNCH_IF_PLANNED)) return NULL;
            if (outcome == LAUNCHED) result = Py_NewRef(Py_None);
            break;
        case ALLOCATE:
            if ((result = allocate_step(frame, state)) && !tell_watcher(result)) return NULL;
            break;
        }
        frame->code = recipes;
        if (!result && !(result = call_step(frame, step, NULL))) return NULL;
        frame->slots[frame->filled++] = step->kind == ALLOCATE ? slot_of_new_array(result) : (Slot){result};
    }
}

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *traces;   /* a list */
    PyObject *shortcut; /* tried before them, if it is one */
} Operator;

/* Like `run_steps`, with the first trace that fits. `is_new` tells whether one more trace would serve such a call. */
static PyObject *run_traced(Operator *self, PyObject *const *args, Py_ssize_t count, PyObject *names, bool *is_new) {
    Arguments arguments;
    Frame frame;
    if (!read_call(&arguments, args, count, NULL)) return NULL;
    StreamState *state = choose_state(NULL, device_of(&arguments));
    *is_new = true;
    if (!state) return NULL;
    memcpy(frame.registers, arguments.words, (size_t)arguments.word_count * sizeof(int64_t));
    for (int n = 0, array = 0; n < count; n++) {
        const ArrayLeaf *leaf = &arguments.arrays[array];
        bool is_array = array < arguments.array_count && leaf->value == args[n];
        frame.slots[n] = is_array ? (Slot){args[n], leaf->block, 0, leaf->writable} : (Slot){args[n]};
        array += is_array;
    }
    PyObject *result = NULL;
    for (Py_ssize_t n = 0; *is_new && n < PyList_GET_SIZE(self->traces); n++) {
        PyObject **place = &PySequence_Fast_ITEMS(self->traces)[n], *trace = *place;
        PyObject *const *fields = PySequence_Fast_ITEMS(trace);
        if (fields[DEVICE] != state->device || !has_key(&arguments, fields[KEY]) ||
            !same_value(names ? names : Py_None, fields[NAMES]) || !evaluate(fields[FORMULAS], frame.registers))
            continue;
        *place = place[-(n / 2 + n % 2)]; /* so that those in use gather at the front */
        place[-(n / 2 + n % 2)] = trace;
        Py_INCREF(trace);
        bool fits = (arguments.guest_stream && arguments.guest_stream != state->stream) ||
                    !tensors_allow(&arguments, PyBytes_AS_STRING(fields[WRITTEN]));
        frame.filled = (int)count;
        if (!fits) result = run_steps(&frame, trace, state, &arguments, &fits);
        while (frame.filled > count) Py_DECREF(frame.slots[--frame.filled].value);
        Py_DECREF(trace);
        *is_new = !fits && !result && !PyErr_Occurred();
        if (*is_new && !read_call(&arguments, args, count, NULL)) break; /* a launch may have overwritten them */
    }
    Py_DECREF(state);
    return result;
}

static PyObject *call_method(PyObject *self, const char *name, PyObject *const *args, size_t count, PyObject *names) {
    PyObject *method = PyObject_GetAttrString(self, name);
    PyObject *result = method ? PyObject_Vectorcall(method, args, count, names) : NULL;
    Py_XDECREF(method);
    return result;
}

static bool is_among(PyObject *value, PyObject *const *items, Py_ssize_t count, bool in_tuples) {
    for (Py_ssize_t n = 0; n < count; n++)
        if (items[n] == value || (in_tuples && PyTuple_Check(items[n]) &&
                                  is_among(value, PySequence_Fast_ITEMS(items[n]), Py_SIZE(items[n]), false)))
            return true;
    return false;
}

/* A result with no axes stands for a scalar, unless it is one of the arguments, as `out` is. */
static void mark_scalars(PyObject *result, PyObject *const *args, Py_ssize_t count) {
    bool is_tuple = PyTuple_Check(result);
    for (Py_ssize_t n = 0; n < (is_tuple ? Py_SIZE(result) : 1); n++) {
        PyObject *item = is_tuple ? PyTuple_GET_ITEM(result, n) : result;
        if (Py_IS_TYPE(item, view_class) && !((View *)item)->ndim && !is_among(item, args, count, true))
            ((View *)item)->is_scalar = true;
    }
}

static PyObject *operator_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count), total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    bool is_new = false;
    PyObject *shortcut = Py_XNewRef(((Operator *)self)->shortcut), *result = NULL;
    if (shortcut && Py_IS_TYPE(shortcut, &ShortcutType))
        result = take_shortcut((Shortcut *)shortcut, args, count, names);
    Py_XDECREF(shortcut);
    if (!result && !PyErr_Occurred() && !is_recording())
        result = run_traced((Operator *)self, args, total, names, &is_new);
    if (!result && !PyErr_Occurred())
        result = call_method(self, is_new ? "_run_and_trace" : "_run", args, flagged_count, names);
    if (result) mark_scalars(result, args, total);
    return result;
}

/* The call, for a watcher that needs to see only the steps: by a trace, or else by `_run_and_trace` or `_dispatch`. */
static PyObject *operator_in_steps(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    bool is_new = false;
    PyObject *result = run_traced((Operator *)self, args, count + (names ? PyTuple_GET_SIZE(names) : 0), names, &is_new);
    if (result || PyErr_Occurred()) return result;
    return call_method(self, is_new ? "_run_and_trace" : "_dispatch", args, (size_t)count, names);
}

static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    /* Before Python 3.12 a subclass doesn't inherit the flag. */
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    Operator *self = (Operator *)type->tp_alloc(type, 0);
    if (self) self->call = operator_call;
    if (self && !(self->traces = PyList_New(0))) Py_CLEAR(self);
    return (PyObject *)self;
}

static int operator_traverse(Operator *self, visitproc visit, void *arg) {
    Py_VISIT(self->traces);
    Py_VISIT(self->shortcut);
    return 0;
}

static void operator_dealloc(Operator *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->traces);
    Py_XDECREF(self->shortcut);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject OperatorType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.OperatorBase",
    .tp_basicsize = sizeof(Operator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Operator, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = operator_new,
    .tp_traverse = (traverseproc)operator_traverse,
    .tp_dealloc = (destructor)operator_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"_run_in_steps", (PyCFunction)(void (*)(void))operator_in_steps, METH_FASTCALL | METH_KEYWORDS, NULL},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"_traces", T_OBJECT, offsetof(Operator, traces), READONLY},
        {"_shortcut", T_OBJECT, offsetof(Operator, shortcut)},
        {NULL},
    },
};
