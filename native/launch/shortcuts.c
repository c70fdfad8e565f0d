/* Shortcuts: functions that hand some calls straight to another function, which may be NumPy's.

   A call's signature tells the types of its arguments. Python chooses a route once for each signature, and
   runtime/traces/shortcuts.py describes the parts of one. */
#include "launch.h"
#include "overflow.h"

#define MAX_SIGNATURE 160 /* words */
#define MAX_ARRAYS 32
#define MAX_ARGUMENTS 16
#define MAX_ROUTES 64

enum { SIGNATURE, ROUTE, NAMED };                                          /* the fields of an entry of `routes` */
enum { FUNCTION, NAMES, CONSTANTS, DEVICE, CONTEXT, MAKER, RETRY, WORDS }; /* the fields of a route */
enum { FORWARD, VIEWS, WORKS };                                            /* its modes */
enum { AS_THEY_ARE, DEVICE_ARRAYS, HOST_ARRAYS, TENSORS };                 /* the kinds of its results */
typedef struct { int64_t mode, gives, limit, written, counted, count, picks[]; } Words;

/* The low bits of a signature's word. A word with none set is the address of an object that stands for itself. */
enum { A_VIEW = 1, A_HOST_ARRAY, A_TENSOR, A_DTYPE, A_NUMBER, A_BRACKET, A_TEXT };

static int64_t epoch; /* the first word of a signature */

typedef struct {
    int length, numbers;
    int ndim;
    int64_t lengths[NPY_MAXDIMS]; /* the arrays' greatest, from the last axis on. As in a broadcast, 0 wins */
    PyObject *named; /* NULL, or a list that takes the objects whose addresses are among the words */
    int64_t words[MAX_SIGNATURE];
    Arguments tensors;
    int count;
    ArrayLeaf arrays[MAX_ARRAYS];
    PyObject *twins[MAX_ARRAYS]; /* NumPy's views of the first `converted` of them */
    int converted;
    StreamState *state;
} Call;

PyObject *forget_routes(PyObject *module, PyObject *unused) {
    epoch++;
    Py_RETURN_NONE;
}

static bool add_word(Call *call, int64_t word) {
    if (call->length == MAX_SIGNATURE) return false;
    call->words[call->length++] = word;
    return true;
}

static bool add_object(Call *call, PyObject *object, int tag) {
    return add_word(call, (intptr_t)object | tag) && (!call->named || PyList_Append(call->named, object) == 0);
}

/* The word tells the dtype, the rank, whether it is dense, whether its block is plain, whether it shares memory
   with the first array, and whether it stands for a scalar. */
static bool add_array(Call *call, int tag, ArrayLeaf leaf, int type_number, const npy_intp *shape, bool is_dense) {
    if (call->count == MAX_ARRAYS) return false;
    while (call->ndim < leaf.ndim) call->lengths[call->ndim++] = 1;
    for (int n = 0; n < leaf.ndim; n++) {
        int64_t length = shape[leaf.ndim - 1 - n];
        call->lengths[n] = length && call->lengths[n] ? Py_MAX(length, call->lengths[n]) : 0;
    }
    bool overlaps = call->count && leaf.low < call->arrays[0].high && call->arrays[0].low < leaf.high;
    call->arrays[call->count++] = leaf;
    int flags = is_dense | (leaf.block && leaf.block->is_plain) << 1 | overlaps << 2;
    if (tag == A_VIEW) flags |= ((View *)leaf.value)->is_scalar << 3;
    return add_word(call, tag | flags << 3 | leaf.ndim << 8 | (int64_t)type_number << 16);
}

/* A short ASCII string, by its letters. */
static bool add_text(Call *call, PyObject *text) {
    int64_t letters = 0, length = PyUnicode_GET_LENGTH(text);
    if (!PyUnicode_IS_ASCII(text) || length > 8) return false;
    for (int n = 0; n < length; n++) letters = letters << 7 | PyUnicode_1BYTE_DATA(text)[n];
    return add_word(call, A_TEXT | length << 3 | letters << 7);
}

static bool is_bound(PyObject *value) { return value == Py_None || PyLong_CheckExact(value); }

static bool describe(Call *call, PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    if (type == view_class) {
        const View *view = (View *)value;
        ArrayLeaf leaf = {view->block, view->low, view->high, view->writable, view->ndim, .value = value};
        bool is_dense = dense(view->ndim, view->axes, view->axes + view->ndim, PyDataType_ELSIZE(view->dtype));
        return add_array(call, A_VIEW, leaf, view->dtype->type_num, view->axes, is_dense) &&
               add_object(call, view->block->device, 0);
    }
    if (type == &PyArray_Type) {
        PyArrayObject *array = (PyArrayObject *)value;
        ArrayLeaf leaf = {.writable = PyArray_ISWRITEABLE(array), .ndim = PyArray_NDIM(array), .value = value};
        find_span((intptr_t)PyArray_DATA(array), leaf.ndim, PyArray_DIMS(array), PyArray_STRIDES(array),
                  PyArray_ITEMSIZE(array), &leaf.low, &leaf.high);
        return PyArray_ISNOTSWAPPED(array) && add_array(call, A_HOST_ARRAY, leaf, PyArray_TYPE(array),
                                                        PyArray_DIMS(array), PyArray_IS_C_CONTIGUOUS(array));
    }
    if (type == &PyLong_Type) {
        int overflow;
        PyLong_AsLongLongAndOverflow(value, &overflow);
        return !overflow && add_object(call, (PyObject *)type, A_NUMBER);
    }
    if (type == &PyFloat_Type || type == &PyComplex_Type) return add_object(call, (PyObject *)type, A_NUMBER);
    if (type == &PyTuple_Type || type == &PyList_Type) {
        if (!add_object(call, (PyObject *)type, A_BRACKET)) return false;
        for (Py_ssize_t n = 0; n < Py_SIZE(value); n++) {
            if (++call->numbers > MAX_WORDS || !describe(call, PySequence_Fast_ITEMS(value)[n])) return false;
            const int64_t *last = &call->words[call->length - 1];
            call->length -= type == &PyList_Type && (*last & 7) == A_NUMBER && last[0] == last[-1]; /* any length */
        }
        return add_word(call, A_BRACKET);
    }
    if (type == &PySlice_Type) {
        const PySliceObject *slice = (PySliceObject *)value;
        return is_bound(slice->start) && is_bound(slice->stop) && is_bound(slice->step) &&
               add_object(call, (PyObject *)type, A_NUMBER);
    }
    if (type == &PyUnicode_Type)
        return PyUnicode_CHECK_INTERNED(value) ? add_object(call, value, 0) : add_text(call, value);
    if (value == Py_None || type == &PyBool_Type || PySet_Contains(named_classes, (PyObject *)type) == 1)
        return add_object(call, value, 0);
    if (PyArray_DescrCheck(value)) {
        const PyArray_Descr *dtype = (PyArray_Descr *)value;
        return PyArray_ISNBO(dtype->byteorder) && add_word(call, A_DTYPE | (int64_t)dtype->type_num << 16);
    }
    if (PyArray_IsScalar(value, Generic)) return add_object(call, (PyObject *)type, A_NUMBER);
    PyObject *api = PyDict_GetItem(exchange_apis, (PyObject *)type);
    if (!api || !has_room(&call->tensors)) return false;
    uint32_t *key = &call->tensors.key[call->tensors.key_count++];
    if (!read_tensor(&call->tensors, key, value, api)) return false;
    const ArrayLeaf *leaf = &call->tensors.arrays[call->tensors.array_count - 1];
    const npy_intp *shape = (const npy_intp *)leaf->axes;
    return !leaf->block && add_array(call, A_TENSOR, *leaf, (int)(*key >> 12), shape,
                                     dense(leaf->ndim, shape, shape + leaf->ndim, (uint64_t)leaf->width));
}

static bool describe_all(Call *call, PyObject *const *args, Py_ssize_t count, PyObject *names, PyObject *named) {
    Py_ssize_t keywords = names ? PyTuple_GET_SIZE(names) : 0;
    call->words[0] = epoch;
    call->words[1] = count * 8;
    call->length = 2;
    call->numbers = call->count = call->converted = call->ndim = 0;
    call->named = named;
    start_arguments(&call->tensors);
    bool fits = count + keywords <= MAX_ARGUMENTS;
    for (Py_ssize_t n = 0; fits && n < count + keywords; n++) fits = describe(call, args[n]);
    for (Py_ssize_t n = 0; fits && n < keywords; n++) fits = describe(call, PyTuple_GET_ITEM(names, n));
    return fits;
}

/* Asks Python, and keeps the answer. A new reference, or NULL. */
static PyObject *choose_route(Shortcut *self, Call *call, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *named = PyList_New(0), *signature = NULL, *route = NULL, *entry = NULL;
    if (named && describe_all(call, args, count, names, named) &&
        (signature = PyBytes_FromStringAndSize((char *)call->words, call->length * 8)) &&
        (route = PyObject_Vectorcall(self->choose, args, (size_t)count, names)))
        entry = PyTuple_Pack(3, signature, route, named);
    if (!entry || PyList_Insert(self->routes, 0, entry) < 0 ||
        PyList_SetSlice(self->routes, MAX_ROUTES, PY_SSIZE_T_MAX, NULL) < 0)
        Py_CLEAR(route);
    /* Python has run, and may have changed a list. */
    if (route && (!describe_all(call, args, count, names, NULL) || call->length * 8 != PyBytes_GET_SIZE(signature) ||
                  memcmp(call->words, PyBytes_AS_STRING(signature), (size_t)call->length * 8)))
        Py_CLEAR(route);
    Py_XDECREF(entry);
    Py_XDECREF(signature);
    Py_XDECREF(named);
    return route;
}

static PyObject *find_route(Shortcut *self, Call *call, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    if (!describe_all(call, args, count, names, NULL)) return NULL;
    PyObject **entries = PySequence_Fast_ITEMS(self->routes);
    for (Py_ssize_t n = 0; n < PyList_GET_SIZE(self->routes); n++) {
        PyObject *entry = entries[n], *signature = PyTuple_GET_ITEM(entry, SIGNATURE);
        if (PyBytes_GET_SIZE(signature) != call->length * 8 ||
            memcmp(PyBytes_AS_STRING(signature), call->words, (size_t)call->length * 8))
            continue;
        entries[n] = entries[n / 2]; /* so that those in use gather at the front */
        entries[n / 2] = entry;
        return Py_NewRef(PyTuple_GET_ITEM(entry, ROUTE));
    }
    return choose_route(self, call, args, count, names);
}

/* Multiplies a size by the ints in a value, which are lengths or counts. */
static int64_t times_counts(int64_t size, PyObject *value) {
    if (PyLong_CheckExact(value)) {
        int64_t count = PyLong_AsLongLong(value);
        return count == INT64_MIN || mc_mul_overflows(size, Py_MAX(llabs(count), 1), &size) ? INT64_MAX : size;
    }
    for (Py_ssize_t n = 0; (PyTuple_Check(value) || PyList_Check(value)) && n < Py_SIZE(value); n++)
        size = times_counts(size, PySequence_Fast_ITEMS(value)[n]);
    return size;
}

/* Whether the host may do the work now: it is small, nothing is pending, recorded or timed, and no error is due. */
static bool may_work(Call *call, int64_t size, PyObject *device, const Words *words, PyObject *const *args) {
    for (int n = 0; words->counted >> n; n++)
        if (words->counted >> n & 1) size = times_counts(size, args[n]);
    if (size > words->limit) return false;
    bool is_implied = device == Py_None || device == Py_Ellipsis;
    StreamState *state = find_state(is_implied ? NULL : device, device);
    if (!state || !state->runs_on_host || state->home == Py_None || !is_undisturbed(state)) return false;
    for (int n = 0; n < call->count; n++) {
        const ArrayLeaf *leaf = &call->arrays[n];
        bool writes = words->written >= 0 && leaf->value == args[words->written];
        if (!is_ready(leaf, state, writes) || (writes && tensor_behind(leaf->value))) return false;
        for (Py_ssize_t use = 0; leaf->block && use < leaf->block->use_count; use++)
            if (leaf->block->uses[use].state->attention) return false;
    }
    call->state = (StreamState *)Py_NewRef(state);
    return true;
}

/* NumPy's view of the next array, as a new reference. One that may last keeps a tensor's storage alive. */
static PyObject *next_twin(Call *call, bool may_last) {
    const ArrayLeaf *leaf = &call->arrays[call->converted];
    PyObject *twin;
    if (leaf->block) {
        twin = leaf->block->closed ? NULL : Py_XNewRef(twin_of((View *)leaf->value));
    } else if (!leaf->axes) {
        twin = Py_NewRef(leaf->value);
    } else {
        int n = 0;
        while (call->tensors.arrays[n].axes != leaf->axes) n++;
        PyArray_Descr *dtype = PyArray_DescrFromType((int)(call->tensors.key[n] >> 12));
        npy_intp strides[NPY_MAXDIMS];
        for (int axis = 0; dtype && axis < leaf->ndim; axis++)
            strides[axis] = leaf->axes[leaf->ndim + axis] * (PyDataType_ELSIZE(dtype) / leaf->width);
        PyObject *owner = may_last ? PyObject_CallMethod(leaf->value, "untyped_storage", NULL) : Py_NewRef(leaf->value);
        twin = dtype && owner ? make_host_view(dtype, leaf->axes[-1], leaf->ndim, (const npy_intp *)leaf->axes, strides,
                                               true, owner)
                              : NULL;
        Py_XDECREF(owner);
        Py_XDECREF(dtype);
    }
    if (twin) call->twins[call->converted++] = twin;
    return twin;
}

static PyObject *new_sequence(PyObject *model) {
    PyTypeObject *type = Py_TYPE(model);
    Py_ssize_t length = Py_SIZE(model);
    if (PyList_Check(model)) return PyList_New(length);
    return type == &PyTuple_Type ? PyTuple_New(length) : type->tp_alloc(type, length);
}

/* The value with twins in place of its arrays. A new reference, or NULL. */
static PyObject *with_twins(Call *call, PyObject *value, bool may_last) {
    if (call->converted == call->count) return Py_NewRef(value);
    if (value == call->arrays[call->converted].value) return next_twin(call, may_last);
    if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value)) return Py_NewRef(value);
    PyObject *copy = new_sequence(value);
    for (Py_ssize_t n = 0; copy && n < Py_SIZE(copy); n++) {
        PyObject *item = n < Py_SIZE(value) ? with_twins(call, PySequence_Fast_ITEMS(value)[n], may_last) : NULL;
        if (item) PySequence_Fast_ITEMS(copy)[n] = item;
        else Py_CLEAR(copy);
    }
    return copy;
}

static PyObject *view_in_kind(Call *call, PyObject *route, const Words *words, PyObject *result) {
    PyArrayObject *array = (PyArrayObject *)result;
    if (result == call->twins[0] && words->gives != TENSORS) return Py_NewRef(call->arrays[0].value);
    int64_t address = (intptr_t)PyArray_DATA(array);
    if (address < call->arrays[0].low || address >= call->arrays[0].high) return NULL;
    if (words->gives == HOST_ARRAYS) return Py_NewRef(result);
    if (words->gives == DEVICE_ARRAYS) return view_like((View *)call->arrays[0].value, array);
    return PyObject_CallOneArg(PyTuple_GET_ITEM(route, MAKER), result);
}

/* A result, which is in C order, as a new array of the route's kind. */
static PyObject *new_in_kind(Call *call, PyObject *route, const Words *words, PyArrayObject *array) {
    PyObject *maker = PyTuple_GET_ITEM(route, MAKER);
    PyArray_Descr *dtype = PyArray_DESCR(array);
    if (!is_plain_number(dtype)) return NULL;
    if (words->gives == HOST_ARRAYS) return PyArray_Return((PyArrayObject *)Py_NewRef(array));
    if (words->gives == TENSORS) return PyObject_CallOneArg(maker, (PyObject *)array);
    PyObject *made = take_array(call->state, dtype, PyArray_NDIM(array), PyArray_DIMS(array));
    if (!made) made = PyObject_CallFunctionObjArgs(maker, array, call->state->device, NULL);
    else memcpy((void *)(intptr_t)((View *)made)->address, PyArray_DATA(array), (size_t)PyArray_NBYTES(array));
    return made;
}

/* What NumPy has given, as the route's kind. A new reference, or NULL. */
static PyObject *in_kind(Call *call, PyObject *route, const Words *words, PyObject *result) {
    if (PyTuple_Check(result) || PyList_Check(result)) {
        PyObject *copy = new_sequence(result);
        for (Py_ssize_t n = 0; copy && n < Py_SIZE(copy); n++) {
            PyObject *item = in_kind(call, route, words, PySequence_Fast_ITEMS(result)[n]);
            if (item) PySequence_Fast_ITEMS(copy)[n] = item;
            else Py_CLEAR(copy);
        }
        return copy;
    }
    bool is_array = PyArray_CheckExact(result);
    if (words->mode == VIEWS) return is_array ? view_in_kind(call, route, words, result) : NULL;
    if (PyLong_CheckExact(result)) return Py_NewRef(result);
    for (int n = 0; n < call->count; n++)
        if (result == call->twins[n]) return NULL; /* it is not new */
    PyObject *array = NULL;
    if (is_array && PyArray_IS_C_CONTIGUOUS((PyArrayObject *)result)) array = Py_NewRef(result);
    else if (is_array) array = PyArray_NewCopy((PyArrayObject *)result, NPY_CORDER);
    else if (PyArray_IsScalar(result, Generic)) array = PyArray_FromScalar(result, NULL);
    PyObject *made = array ? new_in_kind(call, route, words, (PyArrayObject *)array) : NULL;
    if (made && !is_array && words->gives == DEVICE_ARRAYS) ((View *)made)->is_scalar = true;
    Py_XDECREF(array);
    return made;
}

static PyObject *call_route(PyObject *route, const Words *words, PyObject *const *args) {
    PyObject *picked[1 + 2 * MAX_ARGUMENTS], *names = PyTuple_GET_ITEM(route, NAMES);
    PyObject *context = PyTuple_GET_ITEM(route, CONTEXT), *constants = PyTuple_GET_ITEM(route, CONSTANTS);
    for (int n = 0; n < words->count; n++)
        picked[1 + n] = words->picks[n] < 0 ? PyTuple_GET_ITEM(constants, ~words->picks[n]) : args[words->picks[n]];
    /* A copy, since no two calls can be in one context. */
    context = context == Py_None ? NULL : PyContext_Copy(context);
    if (context ? PyContext_Enter(context) < 0 : PyErr_Occurred() != NULL) {
        Py_XDECREF(context);
        return NULL;
    }
    Py_ssize_t keywords = PyTuple_GET_SIZE(names);
    size_t count = (size_t)(words->count - keywords) | PY_VECTORCALL_ARGUMENTS_OFFSET;
    PyObject *function = PyTuple_GET_ITEM(route, FUNCTION);
    PyObject *result = PyObject_Vectorcall(function, picked + 1, count, keywords ? names : NULL);
    if (context && PyContext_Exit(context) < 0) Py_CLEAR(result);
    Py_XDECREF(context);
    return result;
}

static PyObject *delegate(Call *call, PyObject *route, const Words *words, PyObject *const *args, Py_ssize_t count) {
    static const char none_written[MAX_ARRAYS];
    call->state = NULL;
    int64_t size = 1;
    for (int n = 0; n < call->ndim; n++)
        if (mc_mul_overflows(size, call->lengths[n], &size)) return NULL;
    if (!size || (words->mode == VIEWS && is_recording())) return NULL;
    if (call->tensors.array_count && !tensors_allow(&call->tensors, none_written)) return NULL;
    if (words->mode == WORKS && !may_work(call, size, PyTuple_GET_ITEM(route, DEVICE), words, args)) return NULL;
    PyObject *values[MAX_ARGUMENTS] = {NULL}, *result = NULL;
    Py_ssize_t made = 0;
    while (made < count && (values[made] = with_twins(call, args[made], words->mode == VIEWS))) made++;
    if (made == count && call->converted == call->count) result = call_route(route, words, values);
    if (result && words->written >= 0) Py_SETREF(result, Py_NewRef(result == Py_None ? result : args[words->written]));
    else if (result && words->gives != AS_THEY_ARE) Py_SETREF(result, in_kind(call, route, words, result));
    while (made) Py_DECREF(values[--made]);
    Py_XDECREF(call->state);
    return result;
}

/* The result, or NULL. If there is no exception then, nothing was done. */
PyObject *take_shortcut(Shortcut *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    Call call;
    PyObject *route = find_route(self, &call, args, count, names), *result = NULL;
    if (route && route != Py_None) {
        const Words *words = (const Words *)PyBytes_AS_STRING(PyTuple_GET_ITEM(route, WORDS));
        result = words->mode == FORWARD ? call_route(route, words, args)
                                        : delegate(&call, route, words, args, count + (names ? Py_SIZE(names) : 0));
        if (!result && PyErr_Occurred() && PyErr_ExceptionMatches(PyTuple_GET_ITEM(route, RETRY))) PyErr_Clear();
    }
    Py_XDECREF(route);
    return result;
}

static PyObject *shortcut_call(PyObject *callable, PyObject *const *args, size_t flagged_count, PyObject *names) {
    Shortcut *self = (Shortcut *)callable;
    PyObject *result = take_shortcut(self, args, PyVectorcall_NARGS(flagged_count), names);
    return result || PyErr_Occurred() ? result : PyObject_Vectorcall(self->function, args, flagged_count, names);
}

static PyObject *shortcut_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *function, *choose;
    if (!PyArg_ParseTuple(args, "OO", &function, &choose)) return NULL;
    Shortcut *self = (Shortcut *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->call = shortcut_call;
    self->function = Py_NewRef(function);
    self->choose = Py_NewRef(choose);
    if (!(self->routes = PyList_New(0))) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *shortcut_bind(PyObject *self, PyObject *object, PyObject *type) {
    return object && object != Py_None ? PyMethod_New(self, object) : Py_NewRef(self);
}

static PyObject *shortcut_repr(Shortcut *self) { return PyObject_Repr(self->function); }

static PyObject *shortcut_reduce(PyObject *self, PyObject *unused) {
    return PyObject_GetAttrString(self, "__qualname__");
}

static int shortcut_traverse(Shortcut *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->choose);
    Py_VISIT(self->routes);
    Py_VISIT(self->dict);
    return 0;
}

static void shortcut_dealloc(Shortcut *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->function);
    Py_XDECREF(self->choose);
    Py_XDECREF(self->routes);
    Py_XDECREF(self->dict);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ShortcutType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.Shortcut",
    .tp_basicsize = sizeof(Shortcut),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_vectorcall_offset = offsetof(Shortcut, call),
    .tp_dictoffset = offsetof(Shortcut, dict),
    .tp_weaklistoffset = offsetof(Shortcut, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_new = shortcut_new,
    .tp_descr_get = shortcut_bind,
    .tp_repr = (reprfunc)shortcut_repr,
    .tp_traverse = (traverseproc)shortcut_traverse,
    .tp_dealloc = (destructor)shortcut_dealloc,
    .tp_methods = (PyMethodDef[]){{"__reduce__", shortcut_reduce, METH_NOARGS, NULL}, {NULL}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {NULL}},
};
