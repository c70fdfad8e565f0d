/* Finds the plan for a launch, and hands the launch to the back end. */
#include "plan.h"

#include "overflow.h"

/* Takes up to 3 positive sizes, and pads them with leading ones. */
bool make_extent(int rank, const int64_t *sizes, Extent *extent) {
    *extent = (Extent){rank, {1, 1, 1}};
    int64_t items = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] < 1 || sizes[axis] > MAX_EXTENT || mc_mul_overflows(items, sizes[axis], &items)) return false;
        extent->sizes[3 - rank + axis] = sizes[axis];
    }
    return items <= MAX_ITEMS;
}

/* Takes None, an int, or a tuple of 1 to 3. */
bool read_extent(PyObject *given, Extent *extent) {
    int64_t sizes[3];
    if (!given || given == Py_None) return make_extent(0, NULL, extent);
    bool is_tuple = PyTuple_Check(given);
    Py_ssize_t rank = is_tuple ? PyTuple_GET_SIZE(given) : 1;
    if (rank < 1 || rank > 3) return false;
    for (Py_ssize_t axis = 0; axis < rank; axis++) {
        PyObject *number = is_tuple ? PyTuple_GET_ITEM(given, axis) : given;
        int overflow;
        if (!PyLong_CheckExact(number)) return false;
        sizes[axis] = PyLong_AsLongLongAndOverflow(number, &overflow);
    }
    return make_extent((int)rank, sizes, extent);
}

bool has_key(const Arguments *arguments, PyObject *pair) {
    PyObject *key = PyTuple_GET_ITEM(pair, 0), *objects = PyTuple_GET_ITEM(pair, 1);
    size_t size = (size_t)arguments->key_count * sizeof(uint32_t);
    if ((size_t)PyBytes_GET_SIZE(key) != size || memcmp(PyBytes_AS_STRING(key), arguments->key, size)) return false;
    for (int n = 0; n < arguments->object_count; n++)
        if (!same_value(arguments->objects[n], PyTuple_GET_ITEM(objects, n))) return false;
    return true;
}

/* One step of a path, as `Binding` in compiler/bindings.py describes it. A new reference, or NULL. */
static inline PyObject *follow(PyObject *holder, PyObject *step) {
    if (!PyUnicode_Check(step)) {
        PyObject *items = PyFunction_Check(holder) ? PyFunction_GET_CLOSURE(holder) : holder;
        if (!items || !PyTuple_Check(items)) return NULL;
        PyObject *item = PyTuple_Type.tp_as_mapping->mp_subscript(items, step);
        if (item && items != holder) Py_SETREF(item, PyCell_Get(item));
        return item;
    }
    PyObject *value;
    if (PyDict_CheckExact(holder)) return Py_XNewRef(PyDict_GetItemWithError(holder, step));
    if (PyModule_CheckExact(holder) && (value = PyDict_GetItemWithError(PyModule_GetDict(holder), step)))
        return Py_NewRef(value);
    /* Every launch reads this of its kernel and of each helper, and as an attribute it is slow. */
    static PyObject *code_name;
    if (!code_name && !(code_name = PyUnicode_InternFromString("__code__"))) return NULL;
    if (step == code_name && PyFunction_Check(holder)) return Py_NewRef(PyFunction_GET_CODE(holder));
    return PyDict_Check(holder) ? PyObject_GetItem(holder, step) : PyObject_GetAttr(holder, step);
}

/* The value of a (holder, path): a new reference, or NULL with or without an exception. */
static inline PyObject *walk(PyObject *binding) {
    PyObject *path = PyTuple_GET_ITEM(binding, 1), *value = Py_XNewRef(strong(PyTuple_GET_ITEM(binding, 0)));
    for (Py_ssize_t n = 0; value && n < PyTuple_GET_SIZE(path); n++)
        Py_SETREF(value, follow(value, PyTuple_GET_ITEM(path, n)));
    return value;
}

/* follow_path(holder, path, missing) */
PyObject *follow_path(PyObject *module, PyObject *args) {
    PyObject *holder, *path, *missing;
    if (!PyArg_ParseTuple(args, "OO!O", &holder, &PyTuple_Type, &path, &missing)) return NULL;
    PyObject *value = walk(args);
    return value || PyErr_Occurred() ? value : Py_NewRef(missing);
}

/* A new reference, or NULL without an exception. */
static inline PyObject *read_binding(PyObject *binding) {
    PyObject *value = walk(binding);
    if (!value && PyErr_Occurred()) forget_error();
    return value;
}

static bool constants_hold(const Plan *plan) {
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(plan->constants); n++) {
        PyObject *binding = PyTuple_GET_ITEM(plan->constants, n), *value = read_binding(binding);
        bool holds = same_value(value, PyTuple_GET_SIZE(binding) == 3 ? PyTuple_GET_ITEM(binding, 2) : NULL);
        Py_XDECREF(value);
        if (!holds) return false;
    }
    return true;
}

/* Gives the values, which must outlive the launch, or NULL without an exception. */
static PyObject *read_hidden(const Plan *plan, Arguments *arguments) {
    Py_ssize_t count = PyTuple_GET_SIZE(plan->hidden);
    PyObject *values = PyTuple_New(count);
    for (Py_ssize_t n = 0; values && n < count; n++) {
        PyObject *value = read_binding(PyTuple_GET_ITEM(plan->hidden, n));
        if (value) PyTuple_SET_ITEM(values, n, value);
        else Py_CLEAR(values);
    }
    if (!values) PyErr_Clear();
    else if (!read_arguments(arguments, PySequence_Fast_ITEMS(values), count, NULL) ||
             !has_key(arguments, plan->hidden_key))
        Py_CLEAR(values);
    return values;
}

/* Whether the grid, the sizes and the arrays are among those that the plan is for. */
static bool admits(const Plan *plan, const Arguments *arguments, const Extent *grid) {
    for (int axis = 0; plan->cooperative && axis < 3; axis++)
        if (grid->sizes[axis] % plan->group.sizes[axis]) return false;
    for (int n = 0; plan->updates && n < arguments->array_count; n++) {
        View *view = (View *)arguments->arrays[n].value;
        if (PyBytes_AS_STRING(plan->written)[n] && view && PyObject_TypeCheck(view, &ViewType) && view->is_scalar)
            return false;
    }
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(plan->lengths); n++) {
        PyObject **range = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(plan->lengths, n));
        int64_t word = arguments->words[PyLong_AsSsize_t(range[0])];
        if (word < PyLong_AsLongLong(range[1]) || word > PyLong_AsLongLong(range[2])) return false;
    }
    return true;
}

/* Whether there is nothing to refuse, to stage or to wait for. */
static bool is_routine(const Plan *plan, const StreamState *state, const Arguments *arguments, const Extent *grid) {
    if (!plan->live || !is_undisturbed(state)) return false;
    if (arguments->guest_stream && arguments->guest_stream != state->stream) return false;
    if (!admits(plan, arguments, grid)) return false;
    for (int n = 0; n < arguments->array_count; n++)
        if (!is_ready(&arguments->arrays[n], state, PyBytes_AS_STRING(plan->written)[n])) return false;
    return true;
}

static int find_handle(StreamState *state) {
    uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
    if (state->thread == thread) return 0;
    PyObject *handle = PyObject_GetAttrString(state->queue, "entry_handle");
    if (!handle) return -1;
    void *address = handle == Py_None ? NULL : PyLong_AsVoidPtr(handle);
    Py_DECREF(handle);
    if (PyErr_Occurred()) return -1;
    state->handle = address;
    state->thread = thread;
    return 0;
}

/* Sets new references to the `words`, `memories` and `group` of hal.Queue.launch. On failure some are NULL. */
static bool encode(const Plan *plan, const Arguments *arguments, PyObject *parts[3]) {
    const npy_intp *sizes = (const npy_intp *)plan->group.sizes;
    parts[0] = PyBytes_FromStringAndSize((const char *)arguments->words, 8 * (Py_ssize_t)arguments->word_count);
    parts[1] = PyTuple_New(arguments->array_count);
    parts[2] = plan->group.rank ? PyArray_IntTupleFromIntp(3, sizes) : Py_NewRef(Py_None);
    for (int n = 0; parts[1] && n < arguments->array_count; n++) {
        const ArrayLeaf *leaf = &arguments->arrays[n];
        bool has_memory = leaf->block && leaf->low != leaf->high;
        PyTuple_SET_ITEM(parts[1], n, Py_NewRef(has_memory ? leaf->block->memory : Py_None));
    }
    return parts[0] && parts[1] && parts[2];
}

static int call_queue(const Plan *plan, StreamState *state, const Arguments *arguments) {
    static PyObject *method;
    if (!method && !(method = PyUnicode_InternFromString("launch"))) return MC_FAILED;
    PyObject *args[5] = {Py_NewRef(state->queue), Py_NewRef(plan->kernel)};
    PyObject *result = encode(plan, arguments, args + 2) ? PyObject_VectorcallMethod(method, args, 5, NULL) : NULL;
    for (int n = 0; n < 5; n++) Py_XDECREF(args[n]);
    if (!result) return MC_FAILED;
    Py_DECREF(result);
    return state->immediate ? MC_REPORTED : MC_LAUNCHED;
}

static int submit(const Plan *plan, StreamState *state, const Arguments *arguments) {
    if (plan->entry && find_handle(state) < 0) return MC_FAILED;
    if (!plan->entry || !state->handle) return call_queue(plan, state, arguments);
    const int64_t *group = plan->group.rank ? plan->group.sizes : NULL;
    return plan->entry->launch(plan->entry, state->handle, arguments->words, group);
}

/* A driver is called without the GIL. Whoever frees what a launch uses waits until it has left `submissions`. */
static int submit_openly(const Plan *plan, StreamState *state, const Arguments *arguments) {
    static unsigned long long count;
    PyObject *number = PyLong_FromUnsignedLongLong(count++);
    int status = number && PySet_Add(submissions, number) == 0 ? submit(plan, state, arguments) : MC_FAILED;
    if (number) PySet_Discard(submissions, number);
    Py_XDECREF(number);
    return status;
}

static void write_header(const Plan *plan, Arguments *arguments, const Extent *grid) {
    memcpy(arguments->words + MC_GRID_WORD, grid->sizes, sizeof grid->sizes);
    arguments->words[MC_DISJOINT_WORD] = are_disjoint(arguments, PyBytes_AS_STRING(plan->written));
}

static int run(const Plan *plan, StreamState *state, Arguments *arguments, const Extent *grid) {
    const char *written = PyBytes_AS_STRING(plan->written);
    int status = state->immediate ? submit(plan, state, arguments) : submit_openly(plan, state, arguments);
    /* The ticket is drawn afterwards, so a fence that is recorded after reading `issued` covers it. A launch that
       failed may have been queued in part. */
    if (note_work(state, arguments->arrays, arguments->array_count, written) < 0) return FAILED;
    if (status != MC_REPORTED) return status == MC_FAILED ? FAILED : LAUNCHED;
    PyObject *result = PyObject_CallMethod((PyObject *)state, "reported", NULL);
    Py_XDECREF(result);
    return result ? LAUNCHED : FAILED;
}

bool plan_fits(const Plan *plan, const StreamState *state, const Arguments *arguments, const Extent *grid,
               const Extent *group) {
    return plan->home == state->home && plan->rank == grid->rank && plan->group.rank == group->rank &&
           !memcmp(plan->group.sizes, group->sizes, sizeof group->sizes) && has_key(arguments, plan->key);
}

/* The first that fits and whose constants hold: a borrowed reference, or NULL without an exception. */
Plan *find_plan(PyObject *plans, const StreamState *state, const Arguments *arguments, const Extent *grid,
                const Extent *group) {
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(plans); n++) {
        Plan *plan = (Plan *)PyTuple_GET_ITEM(plans, n);
        if (plan_fits(plan, state, arguments, grid, group) && constants_hold(plan)) return plan;
    }
    return NULL;
}

int launch_if_routine(const Plan *plan, StreamState *state, Arguments *arguments, const Extent *grid) {
    const char *written = PyBytes_AS_STRING(plan->written);
    write_header(plan, arguments, grid);
    bool is_warm = is_routine(plan, state, arguments, grid) && bump_versions(arguments, written);
    return is_warm ? run(plan, state, arguments, grid) : MISSED;
}

int launch_if_planned(PyObject *plans, StreamState *state, Arguments *arguments, const Extent *grid,
                      const Extent *group) {
    const Plan *plan = find_plan(plans, state, arguments, grid, group);
    PyObject *hidden = NULL;
    if (!plan || (PyTuple_GET_SIZE(plan->hidden) && !(hidden = read_hidden(plan, arguments)))) return UNPLANNED;
    bool is_allowed = tensors_allow(arguments, PyBytes_AS_STRING(plan->written));
    int outcome = is_allowed ? launch_if_routine(plan, state, arguments, grid) : MISSED;
    Py_XDECREF(hidden);
    return outcome;
}

/* What launches of a plan share if only their addresses differ: the words, with each address counted from the first
   array of its block, and the numbers of those first arrays. None if other libraries' memory is written. */
static PyObject *outline_of(const Plan *plan, const Arguments *arguments) {
    PyObject *outline = PyBytes_FromStringAndSize(NULL, 8 * (Py_ssize_t)(arguments->word_count + arguments->array_count));
    if (!outline) return NULL;
    char *bytes = PyBytes_AS_STRING(outline);
    memcpy(bytes, arguments->words, 8 * (size_t)arguments->word_count);
    for (int64_t n = 0; n < arguments->array_count; n++) {
        const View *view = (View *)arguments->arrays[n].value, *other;
        if (PyBytes_AS_STRING(plan->written)[n] && view->block->memory == Py_None) {
            Py_DECREF(outline);
            Py_RETURN_NONE;
        }
        int64_t first = 0;
        while ((other = (View *)arguments->arrays[first].value)->block != view->block || other->keeper != view->keeper)
            first++;
        int64_t offset = first < n ? view->address - other->address : view->address & 15;
        memcpy(bytes + 8 * (arguments->arrays[n].axes - 1 - arguments->words), &offset, 8);
        memcpy(bytes + 8 * (arguments->word_count + n), &first, 8);
    }
    return outline;
}

/* Like `launch_if_planned`, while the thread's commands go to a recorder: calls the kernel's method `_issue`. */
int issue_if_planned(PyObject *kernel, PyObject *passed, PyObject *plans, StreamState *state, Arguments *arguments,
                     const Extent *grid, const Extent *group) {
    const Plan *plan = find_plan(plans, state, arguments, grid, group);
    PyObject *hidden = plan && plan->live ? read_hidden(plan, arguments) : NULL;
    if (!hidden) return UNPLANNED;
    write_header(plan, arguments, grid);
    bool is_plain = admits(plan, arguments, grid);
    for (int n = 0; is_plain && n < arguments->array_count; n++) {
        const ArrayLeaf *leaf = &arguments->arrays[n];
        is_plain = PyObject_TypeCheck(leaf->value, &ViewType) && leaf->block->device == state->device &&
                   !leaf->block->closed &&
                   (!PyBytes_AS_STRING(plan->written)[n] || (leaf->writable && !tensor_behind(leaf->value)));
    }
    PyObject *arrays = is_plain ? PyList_New(arguments->array_count) : NULL, *result = NULL;
    for (int n = 0; arrays && n < arguments->array_count; n++)
        PyList_SET_ITEM(arrays, n, Py_NewRef(arguments->arrays[n].value));
    if (arrays)
        result = PyObject_CallMethod(kernel, "_issue", "OONNNN", plan, state, PySequence_Concat(passed, hidden), arrays,
                                     PyArray_IntTupleFromIntp(grid->rank, (npy_intp *)grid->sizes + 3 - grid->rank),
                                     outline_of(plan, arguments));
    Py_DECREF(hidden);
    Py_XDECREF(result);
    return !is_plain ? MISSED : result ? LAUNCHED : FAILED;
}

/* Reads a launch that Python has checked and staged. `values` has no mc.Const. */
static bool read_checked(const Plan *plan, PyObject *values, PyObject *grid_given, Arguments *arguments, Extent *grid) {
    start_arguments(arguments);
    arguments->unaligned = PyBytes_AS_STRING(plan->unaligned);
    if (read_extent(grid_given, grid) &&
        read_arguments(arguments, PySequence_Fast_ITEMS(values), PyTuple_GET_SIZE(values), NULL) &&
        arguments->word_count == plan->word_count && arguments->array_count == PyBytes_GET_SIZE(plan->written))
        return true;
    PyErr_Format(PyExc_SystemError, "the arguments are not those that the kernel was compiled for");
    return false;
}

/* Reads such a launch from (state, values, grid). Gives the state, or NULL. */
static StreamState *read_submitted(const Plan *plan, PyObject *args, Arguments *arguments, Extent *grid) {
    StreamState *state;
    PyObject *values, *grid_given;
    if (!PyArg_ParseTuple(args, "O!O!O", &StreamStateType, &state, &PyTuple_Type, &values, &grid_given)) return NULL;
    return read_checked(plan, values, grid_given, arguments, grid) ? state : NULL;
}

/* submit(state, values, grid): makes such a launch, which Python has ordered too. */
static PyObject *plan_submit(Plan *self, PyObject *args) {
    Extent grid;
    Arguments arguments;
    StreamState *state = read_submitted(self, args, &arguments, &grid);
    if (!state) return NULL;
    write_header(self, &arguments, &grid);
    if (run(self, state, &arguments, &grid) == FAILED) return NULL;
    Py_RETURN_NONE;
}

/* submit_if_routine(state, values, grid): the same for a launch that Python has not ordered. Tells whether it ran. */
static PyObject *plan_submit_if_routine(Plan *self, PyObject *args) {
    Extent grid;
    Arguments arguments;
    StreamState *state = read_submitted(self, args, &arguments, &grid);
    if (!state) return NULL;
    int outcome = self->home == state->home ? launch_if_routine(self, state, &arguments, &grid) : MISSED;
    return outcome == FAILED ? NULL : PyBool_FromLong(outcome == LAUNCHED);
}

/* encode(values, grid): such a launch as (words, memories, group), for a graph. */
static PyObject *plan_encode(Plan *self, PyObject *args) {
    PyObject *values, *grid_given, *parts[3];
    Extent grid;
    Arguments arguments;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &values, &grid_given) ||
        !read_checked(self, values, grid_given, &arguments, &grid))
        return NULL;
    write_header(self, &arguments, &grid);
    encode(self, &arguments, parts);
    return Py_BuildValue("NNN", parts[0], parts[1], parts[2]);
}

#define PLAN_OBJECTS(self)                                                                                  \
    {&self->home,      &self->kernel, &self->capsule, &self->key,     &self->hidden_key,                    \
     &self->constants, &self->hidden, &self->lengths, &self->written, &self->unaligned}

static int plan_init(Plan *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"home",    "kernel",    "entry", "key",   "hidden_key", "constants",   "hidden", "lengths",
                            "written", "unaligned", "rank",  "group", "words",      "cooperative", NULL};
    PyObject *given[10], *group;
    int cooperative;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOO!O!O!O!O!SSiOip", names, &given[0], &given[1], &given[2],
                                     &PyTuple_Type, &given[3], &PyTuple_Type, &given[4], &PyTuple_Type, &given[5],
                                     &PyTuple_Type, &given[6], &PyTuple_Type, &given[7], &given[8], &given[9],
                                     &self->rank, &group, &self->word_count, &cooperative))
        return -1;
    PyObject **objects[] = PLAN_OBJECTS(self);
    for (size_t n = 0; n < Py_ARRAY_LENGTH(objects); n++) Py_XSETREF(*objects[n], Py_NewRef(given[n]));
    if (!read_extent(group, &self->group)) {
        PyErr_Format(PyExc_ValueError, "%R is no group", group);
        return -1;
    }
    if (self->capsule != Py_None && !(self->entry = PyCapsule_GetPointer(self->capsule, MC_ENTRY_CAPSULE))) return -1;
    self->cooperative = (char)cooperative;
    self->live = true;
    return 0;
}

static int plan_traverse(Plan *self, visitproc visit, void *arg) {
    PyObject **objects[] = PLAN_OBJECTS(self);
    for (size_t n = 0; n < Py_ARRAY_LENGTH(objects); n++) Py_VISIT(*objects[n]);
    return 0;
}

static int plan_clear(Plan *self) {
    PyObject **objects[] = PLAN_OBJECTS(self);
    for (size_t n = 0; n < Py_ARRAY_LENGTH(objects); n++) Py_CLEAR(*objects[n]);
    return 0;
}

static void plan_dealloc(Plan *self) {
    PyObject_GC_UnTrack(self);
    plan_clear(self);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject PlanType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.PlanBase",
    .tp_basicsize = sizeof(Plan),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)plan_init,
    .tp_traverse = (traverseproc)plan_traverse,
    .tp_clear = (inquiry)plan_clear,
    .tp_dealloc = (destructor)plan_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"submit", (PyCFunction)plan_submit, METH_VARARGS, NULL},
        {"submit_if_routine", (PyCFunction)plan_submit_if_routine, METH_VARARGS, NULL},
        {"encode", (PyCFunction)plan_encode, METH_VARARGS, NULL},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"home", T_OBJECT, offsetof(Plan, home), READONLY},
        {"kernel", T_OBJECT, offsetof(Plan, kernel), READONLY},
        {"key", T_OBJECT, offsetof(Plan, key)},
        {"hidden_key", T_OBJECT, offsetof(Plan, hidden_key)},
        {"updates", T_BOOL, offsetof(Plan, updates)},
        {"live", T_BOOL, offsetof(Plan, live)},
        {NULL},
    },
};
