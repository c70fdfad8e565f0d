/* The base of an operator: its call, which replays the steps of an earlier call like it, or else calls the method
   `_run`. manycore.ops.recording writes the steps, and says when two calls are alike. */
#define MC_IMPORTS_NUMPY
#include "../launch/launch.h"

#include <numpy/arrayscalars.h>

#define MAX_KEY 256   /* words */
#define MAX_VALUES 64 /* arguments of a call or a step, and also steps */

enum { CONSTANT, SLOT, VIEW, TUPLE }; /* the kinds of recipe */

static PyTypeObject *view_type;
static PyObject *launch_selection, *recording;

typedef struct {
    const void *array;
    const void *space; /* NULL wherever addresses are pointers */
    int64_t address, low, high;
} Span;

typedef struct {
    int length, span_count;
    bool has_host_arrays;
    int64_t words[MAX_KEY];
    Span spans[MAX_VALUES];
} Key;

static bool put_bytes(Key *key, const void *bytes, size_t size) {
    size_t count = (size + 7) / 8;
    if (count > (size_t)(MAX_KEY - key->length)) return false;
    if (count) key->words[(size_t)key->length + count - 1] = 0;
    if (count) memcpy(key->words + key->length, bytes, size);
    key->length += (int)count;
    return true;
}

static bool put(Key *key, int64_t word) {
    if (key->length == MAX_KEY) return false;
    key->words[key->length++] = word;
    return true;
}

static bool put_dtype(Key *key, const PyArray_Descr *dtype) {
    bool is_number = PyTypeNum_ISNUMBER(dtype->type_num) || PyTypeNum_ISUSERDEF(dtype->type_num);
    return is_number && PyArray_ISNBO(dtype->byteorder) && put(key, dtype->type_num);
}

static bool put_array(Key *key, const PyArray_Descr *dtype, int ndim, const npy_intp *shape, const npy_intp *strides,
                      bool writable, Span span) {
    if (!put_dtype(key, dtype) || !put(key, ndim << 5 | writable << 4 | (span.address & 15))) return false;
    for (int axis = 0; axis < ndim; axis++)
        if (!put(key, shape[axis]) || !put(key, strides[axis])) return false;
    for (int n = 0; n < key->span_count; n++) {
        const Span *other = &key->spans[n];
        bool overlap = other->space == span.space && other->low < span.high && span.low < other->high;
        int64_t relation = overlap ? span.address - other->address : INT64_MIN;
        if (!put(key, other->array == span.array ? INT64_MAX : relation)) return false;
    }
    key->spans[key->span_count++] = span;
    return true;
}

static bool put_host_array(Key *key, PyArrayObject *array) {
    int64_t address = (intptr_t)PyArray_DATA(array);
    Span span = {array, NULL, address, address, address + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        int64_t reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    key->has_host_arrays = true;
    return put_array(key, PyArray_DESCR(array), PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array),
                     PyArray_ISWRITEABLE(array), span);
}

static bool put_scalar(Key *key, PyObject *scalar) {
    PyArray_Descr *dtype = PyArray_DescrFromScalar(scalar);
    int64_t bytes[2] = {0};
    bool fits = dtype && PyDataType_ELSIZE(dtype) <= 16 && put_dtype(key, dtype) &&
                PyArray_Pack(dtype, bytes, scalar) == 0 && put_bytes(key, bytes, sizeof bytes);
    Py_XDECREF(dtype);
    return fits;
}

/* False for whatever has no key. It may leave an exception. */
static bool put_value(Key *key, PyObject *value, bool is_nested) {
    if (!put(key, (intptr_t)Py_TYPE(value))) return false;
    if (PyObject_TypeCheck(value, view_type)) {
        const View *view = (View *)value;
        Span span = {view, view->block->has_pointers ? NULL : view->block, view->address, view->low, view->high};
        return !is_nested && !view->block->closed && put(key, (intptr_t)view->block->device) &&
               put_array(key, view->dtype, view->ndim, view->axes, view->axes + view->ndim, view->writable, span);
    }
    if (PyArray_CheckExact(value)) return !is_nested && put_host_array(key, (PyArrayObject *)value);
    if (value == Py_None || PyBool_Check(value)) return put(key, value == Py_True);
    if (PyFloat_CheckExact(value)) return put_bytes(key, &((PyFloatObject *)value)->ob_fval, sizeof(double));
    if (PyLong_CheckExact(value)) {
        int overflow;
        return put(key, PyLong_AsLongLongAndOverflow(value, &overflow)) && !overflow;
    }
    if (PyUnicode_CheckExact(value)) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        return text && put(key, size) && put_bytes(key, text, (size_t)size);
    }
    if (PyTuple_CheckExact(value)) {
        bool fits = put(key, PyTuple_GET_SIZE(value));
        for (Py_ssize_t n = 0; fits && n < PyTuple_GET_SIZE(value); n++)
            fits = put_value(key, PyTuple_GET_ITEM(value, n), true);
        return fits;
    }
    if (PyArray_DescrCheck(value)) return put_dtype(key, (PyArray_Descr *)value);
    if (PyType_Check(value)) /* one that is never freed, so that its address stays its own */
        return !PyType_HasFeature((PyTypeObject *)value, Py_TPFLAGS_HEAPTYPE) && put(key, (intptr_t)value);
    return PyArray_IsScalar(value, Generic) && put_scalar(key, value);
}

/* Bytes, or None for a call that has no key. A float among the first `varying` arguments counts only as a float. */
static PyObject *key_of_call(PyObject *const *args, Py_ssize_t total, PyObject *keywords, Py_ssize_t varying) {
    Key key;
    key.length = key.span_count = key.has_host_arrays = 0;
    PyObject *active = NULL, *chosen = NULL;
    bool fits = total <= MAX_VALUES && PyContextVar_Get(recording, NULL, &active) == 0 && active == Py_None &&
                put_value(&key, keywords ? keywords : Py_None, true);
    for (Py_ssize_t n = 0; fits && n < total; n++)
        fits = n < varying && PyFloat_CheckExact(args[n]) ? put(&key, 0) : put_value(&key, args[n], false);
    if (fits && (key.has_host_arrays || !key.span_count)) /* the current device matters */
        fits = PyContextVar_Get(launch_selection, NULL, &chosen) == 0 &&
               put(&key, (intptr_t)(chosen ? PyTuple_GET_ITEM(chosen, 0) : Py_None));
    Py_XDECREF(active);
    Py_XDECREF(chosen);
    if (fits) return PyBytes_FromStringAndSize((const char *)key.words, 8 * (Py_ssize_t)key.length);
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* The recipe is (VIEW, slot, dtype, numbers). The numbers are the view's address and the two ends of its span, each
   less the base's address, and then its shape and its strides. */
static PyObject *view_of(PyObject *base, PyArray_Descr *dtype, PyObject *packed) {
    const npy_intp *numbers = (const npy_intp *)PyBytes_AS_STRING(packed), *axes = numbers + 3;
    size_t count = (size_t)PyBytes_GET_SIZE(packed) / sizeof(npy_intp) - 3;
    int ndim = (int)count / 2;
    if (PyArray_Check(base)) {
        PyArrayObject *host = (PyArrayObject *)base;
        PyObject *array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), ndim, axes,
                                               axes + ndim, PyArray_BYTES(host) + numbers[0],
                                               PyArray_FLAGS(host) & NPY_ARRAY_WRITEABLE, NULL);
        if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0) Py_CLEAR(array);
        return array;
    }
    if (!PyObject_TypeCheck(base, view_type)) return PyErr_Format(PyExc_SystemError, "%R is no array", base);
    const View *whole = (View *)base;
    View *view = (View *)Py_TYPE(base)->tp_alloc(Py_TYPE(base), 0);
    if (!view) return NULL;
    view->block = (Block *)Py_NewRef(whole->block);
    view->block->arrays++;
    view->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    view->keeper = Py_NewRef(whole->keeper);
    view->address = whole->address + numbers[0];
    view->low = whole->address + numbers[1];
    view->high = whole->address + numbers[2];
    view->writable = whole->writable;
    view->ndim = ndim;
    if (!(view->axes = PyMem_Malloc(count * sizeof(npy_intp)))) {
        Py_DECREF(view);
        return PyErr_NoMemory();
    }
    memcpy(view->axes, axes, count * sizeof(npy_intp));
    return (PyObject *)view;
}

static PyObject *make_call(PyObject *step, PyObject *const *slots);

static PyObject *make_value(PyObject *recipe, PyObject *const *slots) {
    PyObject *const *parts = PySequence_Fast_ITEMS(recipe);
    switch (PyLong_AsLong(parts[0])) {
    case CONSTANT: return Py_NewRef(parts[1]);
    case SLOT: return Py_NewRef(slots[PyLong_AsSsize_t(parts[1])]);
    case VIEW: return view_of(slots[PyLong_AsSsize_t(parts[1])], (PyArray_Descr *)parts[2], parts[3]);
    default: return make_call(parts[1], slots);
    }
}

/* A step is (a function, the recipes of its arguments, the names of the last ones or None). */
static PyObject *make_call(PyObject *step, PyObject *const *slots) {
    PyObject *recipes = PyTuple_GET_ITEM(step, 1), *names = PyTuple_GET_ITEM(step, 2), *values[MAX_VALUES];
    PyObject *result = NULL;
    Py_ssize_t total = PyTuple_GET_SIZE(recipes), made = 0;
    while (made < total && (values[made] = make_value(PyTuple_GET_ITEM(recipes, made), slots))) made++;
    if (names == Py_None) names = NULL;
    if (made == total)
        result = PyObject_Vectorcall(PyTuple_GET_ITEM(step, 0), values,
                                     (size_t)(total - (names ? PyTuple_GET_SIZE(names) : 0)), names);
    while (made) Py_DECREF(values[--made]);
    return result;
}

/* A script is (the steps, the recipe of the result). The slots hold the arguments, then what each step gave. */
static PyObject *replay(PyObject *script, PyObject *const *args, Py_ssize_t total) {
    PyObject *steps = PyTuple_GET_ITEM(script, 0), *slots[2 * MAX_VALUES];
    Py_ssize_t count = PyTuple_GET_SIZE(steps), done = 0;
    for (Py_ssize_t n = 0; n < total; n++) slots[n] = args[n];
    while (done < count && (slots[total + done] = make_call(PyTuple_GET_ITEM(steps, done), slots))) done++;
    PyObject *result = done == count ? make_value(PyTuple_GET_ITEM(script, 1), slots) : NULL;
    while (done) Py_DECREF(slots[total + --done]);
    return result;
}

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *scripts; /* key -> script */
    Py_ssize_t varying;
} Replayer;

/* Calls self._run(key, args, keywords). */
static PyObject *run_anew(PyObject *self, PyObject *key, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *positional = PyTuple_New(count), *keywords = PyDict_New(), *result = NULL;
    bool ready = positional && keywords;
    for (Py_ssize_t n = 0; ready && n < count; n++) PyTuple_SET_ITEM(positional, n, Py_NewRef(args[n]));
    for (Py_ssize_t n = 0; ready && names && n < PyTuple_GET_SIZE(names); n++)
        ready = PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, n), args[count + n]) == 0;
    if (ready) result = PyObject_CallMethod(self, "_run", "OOO", key, positional, keywords);
    Py_XDECREF(positional);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *replayer_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count), total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    PyObject *key = key_of_call(args, total, names, Py_MIN(count, ((Replayer *)self)->varying));
    if (!key) return NULL;
    /* Another thread may drop the script while the GIL is released. */
    PyObject *script = Py_XNewRef(PyDict_GetItem(((Replayer *)self)->scripts, key));
    PyObject *result = script ? replay(script, args, total) : run_anew(self, key, args, count, names);
    Py_XDECREF(script);
    Py_DECREF(key);
    return result;
}

static PyObject *replayer_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    /* Before Python 3.12 a subclass doesn't inherit the flag. */
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    Replayer *self = (Replayer *)type->tp_alloc(type, 0);
    if (self) self->call = replayer_call;
    if (self && !(self->scripts = PyDict_New())) Py_CLEAR(self);
    return (PyObject *)self;
}

static int replayer_traverse(Replayer *self, visitproc visit, void *arg) {
    Py_VISIT(self->scripts);
    return 0;
}

static void replayer_dealloc(Replayer *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->scripts);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ReplayerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.replay.Replayer",
    .tp_basicsize = sizeof(Replayer),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Replayer, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = replayer_new,
    .tp_traverse = (traverseproc)replayer_traverse,
    .tp_dealloc = (destructor)replayer_dealloc,
    .tp_members = (PyMemberDef[]){
        {"_scripts", T_OBJECT, offsetof(Replayer, scripts), READONLY},
        {"_varying", T_PYSSIZET, offsetof(Replayer, varying)},
        {NULL},
    },
};

/* As np.float32 of a Python float, which takes as long as a launch. */
static PyObject *to_float32(PyObject *module, PyObject *number) {
    if (!PyFloat_Check(number)) return PyErr_Format(PyExc_TypeError, "expected a float");
    PyObject *scalar = PyArrayScalar_New(Float);
    if (scalar) PyArrayScalar_ASSIGN(scalar, Float, (float)PyFloat_AS_DOUBLE(number));
    return scalar;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "manycore._native.replay",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"to_float32", to_float32, METH_O, NULL}, {NULL}},
};

PyMODINIT_FUNC PyInit_replay(void) {
    import_array();
    PyObject *launch = PyImport_ImportModule("manycore._native.launch");
    bool found = launch && (view_type = (PyTypeObject *)PyObject_GetAttrString(launch, "ViewBase")) &&
                 (launch_selection = PyObject_GetAttrString(launch, "selection"));
    Py_XDECREF(launch);
    PyObject *module = found ? PyModule_Create(&definition) : NULL;
    if (!module) return NULL;
    if (PyModule_AddType(module, &ReplayerType) < 0 || PyModule_AddIntMacro(module, MAX_VALUES) < 0 ||
        PyModule_AddIntMacro(module, CONSTANT) < 0 || PyModule_AddIntMacro(module, SLOT) < 0 ||
        PyModule_AddIntMacro(module, VIEW) < 0 || PyModule_AddIntMacro(module, TUPLE) < 0 ||
        PyModule_AddObjectRef(module, "recording", recording = PyContextVar_New("manycore.recording", Py_None)) < 0)
        Py_CLEAR(module);
    return module;
}
