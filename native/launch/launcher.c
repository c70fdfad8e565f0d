/* The base of mc.Kernel: its call, which launches a known plan or else calls the method `_launch`. */
#include "plan.h"

enum { GRID, GROUP, DEVICE, STREAM, OPTIONS };
static const char *const option_texts[OPTIONS] = {"grid", "group", "device", "stream"};
static PyObject *option_names[OPTIONS];

static Py_ssize_t position_of(PyObject *name, PyObject *const *names, Py_ssize_t count) {
    for (Py_ssize_t n = 0; n < count; n++)
        if (names[n] == name) return n;
    return -1;
}

static PyObject *default_of(PyObject *function, Py_ssize_t position, PyObject *name) {
    Py_ssize_t from_end = ((PyCodeObject *)PyFunction_GET_CODE(function))->co_argcount - position;
    PyObject *defaults = from_end > 0 ? PyFunction_GET_DEFAULTS(function) : PyFunction_GET_KW_DEFAULTS(function);
    if (!defaults) return NULL;
    if (from_end <= 0) return PyDict_GetItem(defaults, name);
    Py_ssize_t index = PyTuple_GET_SIZE(defaults) - from_end;
    return index < 0 ? NULL : PyTuple_GET_ITEM(defaults, index);
}

/* One value for each parameter, or NULL without an exception. */
static PyObject *bind(PyObject *function, PyObject *names, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    Py_ssize_t wanted = PyTuple_GET_SIZE(names);
    PyObject *values = PyTuple_New(wanted);
    if (!values) goto miss;
    for (Py_ssize_t n = 0; n < count; n++) PyTuple_SET_ITEM(values, n, Py_NewRef(args[n]));
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(keywords); n++) {
        PyObject *name = PyTuple_GET_ITEM(keywords, n);
        if (position_of(name, option_names, OPTIONS) >= 0) continue;
        Py_ssize_t position = position_of(name, PySequence_Fast_ITEMS(names), wanted);
        if (position < ((PyCodeObject *)PyFunction_GET_CODE(function))->co_posonlyargcount) goto miss;
        if (PyTuple_GET_ITEM(values, position)) goto miss;
        PyTuple_SET_ITEM(values, position, Py_NewRef(args[count + n]));
    }
    for (Py_ssize_t n = count; n < wanted; n++) {
        if (PyTuple_GET_ITEM(values, n)) continue;
        PyObject *value = default_of(function, n, PyTuple_GET_ITEM(names, n));
        if (!value) goto miss;
        PyTuple_SET_ITEM(values, n, Py_NewRef(value));
    }
    return values;
miss:
    PyErr_Clear();
    Py_XDECREF(values);
    return NULL;
}

PyObject *device_of(const Arguments *arguments) {
    for (int n = 0; n < arguments->array_count; n++)
        if (arguments->arrays[n].block) return arguments->arrays[n].block->device;
    return NULL;
}

/* The values that are no mc.Const. */
static PyObject *passed_of(PyObject *const *values, Py_ssize_t count, const char *is_constant) {
    Py_ssize_t length = 0;
    for (Py_ssize_t n = 0; n < count; n++) length += !is_constant[n];
    PyObject *passed = PyTuple_New(length);
    while (passed && count--)
        if (!is_constant[count]) PyTuple_SET_ITEM(passed, --length, Py_NewRef(values[count]));
    return passed;
}

static int launch_warm(Launcher *self, PyObject *warm, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *function = self->function;
    PyObject *plans = PyTuple_GET_ITEM(warm, 0), *names = PyTuple_GET_ITEM(warm, 1), *options[OPTIONS] = {NULL};
    Py_ssize_t wanted = PyTuple_GET_SIZE(names);
    bool must_bind = count != wanted;
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(keywords); n++) {
        Py_ssize_t option = position_of(PyTuple_GET_ITEM(keywords, n), option_names, OPTIONS);
        if (option < 0) must_bind = true;
        else if (args[count + n] != Py_None) options[option] = args[count + n];
    }
    Extent grid, group;
    if (count > wanted || count > ((PyCodeObject *)PyFunction_GET_CODE(function))->co_argcount ||
        !read_extent(options[GRID], &grid) || !read_extent(options[GROUP], &group))
        return MISSED;
    PyObject *bound = NULL;
    if (must_bind && !(bound = bind(function, names, args, count, keywords))) return MISSED;
    if (PyTuple_GET_ITEM(warm, 3) != Py_None) {
        Py_XSETREF(bound, pack_objects(bound ? PySequence_Fast_ITEMS(bound) : args, PyTuple_GET_ITEM(warm, 3)));
        if (!bound) return MISSED;
    }

    Arguments arguments;
    start_arguments(&arguments);
    StreamState *state = NULL;
    PyObject *const *values = bound ? PySequence_Fast_ITEMS(bound) : args;
    const char *is_constant = PyBytes_AS_STRING(PyTuple_GET_ITEM(warm, 2));
    if (read_arguments(&arguments, values, wanted, is_constant))
        state = choose_state(options[STREAM], options[DEVICE] ? options[DEVICE] : device_of(&arguments));
    int outcome = MISSED;
    if (state && !is_recording()) {
        outcome = launch_if_planned(plans, state, &arguments, &grid, &group);
    } else if (state && !options[STREAM]) {
        PyObject *passed = passed_of(values, wanted, is_constant);
        outcome = passed ? issue_if_planned((PyObject *)self, passed, plans, state, &arguments, &grid, &group) : FAILED;
        Py_XDECREF(passed);
    }
    Py_XDECREF(state);
    Py_XDECREF(bound);
    return outcome;
}

static PyObject *launcher_call(PyObject *callable, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    Launcher *self = (Launcher *)callable;
    if (keywords && self->warm && self->warm != Py_None) {
        /* Another thread may replace it while the GIL is released. */
        PyObject *warm = Py_NewRef(self->warm);
        int outcome = launch_warm(self, warm, args, PyVectorcall_NARGS(flagged_count), keywords);
        Py_DECREF(warm);
        if (outcome == LAUNCHED || outcome == FAILED) return outcome == LAUNCHED ? Py_NewRef(Py_None) : NULL;
    }
    PyObject *method = PyObject_GetAttrString(callable, "_launch");
    PyObject *result = method ? PyObject_Vectorcall(method, args, flagged_count, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *launcher_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    for (int n = 0; n < OPTIONS; n++)
        if (!option_names[n] && !(option_names[n] = PyUnicode_InternFromString(option_texts[n]))) return NULL;
    /* Before Python 3.12 a subclass doesn't inherit the flag. */
    if (type->tp_call == LauncherType.tp_call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    Launcher *self = (Launcher *)type->tp_alloc(type, 0);
    if (self) self->call = launcher_call;
    return (PyObject *)self;
}

static int launcher_init(Launcher *self, PyObject *args, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O!", &PyFunction_Type, &function)) return -1;
    Py_XSETREF(self->function, Py_NewRef(function));
    return 0;
}

static int launcher_traverse(Launcher *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->warm);
    return 0;
}

static int launcher_clear(Launcher *self) {
    Py_CLEAR(self->warm);
    Py_CLEAR(self->function);
    return 0;
}

static void launcher_dealloc(Launcher *self) {
    PyObject_GC_UnTrack(self);
    launcher_clear(self);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject LauncherType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.KernelBase",
    .tp_basicsize = sizeof(Launcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Launcher, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = launcher_new,
    .tp_init = (initproc)launcher_init,
    .tp_traverse = (traverseproc)launcher_traverse,
    .tp_clear = (inquiry)launcher_clear,
    .tp_dealloc = (destructor)launcher_dealloc,
    .tp_members = (PyMemberDef[]){
        {"function", T_OBJECT, offsetof(Launcher, function), READONLY, "The Python function."},
        {"_warm", T_OBJECT, offsetof(Launcher, warm)},
        {NULL},
    },
};
