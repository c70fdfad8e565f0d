/* Reads and makes DLPack capsules, of version 1 and of the kind that has no version, and reads tensors through
   DLPack's table of C functions. */
#include "launch.h"

typedef struct {
    void *data;
    int32_t device_type, device_number, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

typedef struct Legacy {
    Tensor tensor;
    void *context;
    void (*deleter)(struct Legacy *);
} Legacy;

typedef struct Versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct Versioned *);
    uint64_t flags;
    Tensor tensor;
} Versioned;

#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"
enum { READ_ONLY = 1, COPIED = 2 };

/* A consumer renames the capsule, and so takes over this duty. */
static void delete_unless_taken(PyObject *capsule) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, LEGACY)) {
        Legacy *managed = PyCapsule_GetPointer(capsule, LEGACY);
        if (managed->deleter) managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        Versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->deleter) managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export_owning, *import_owning;
    int (*describe)(PyObject *value, Tensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_number, void **stream);
} ExchangeApi;

enum { DEVICE_CPU = 1, CODE_COMPLEX = 5, DEFAULT_STREAM = 1 };

static PyObject *look_up(PyObject *dict, long long number) {
    PyObject *key = PyLong_FromLongLong(number), *found = key ? PyDict_GetItem(dict, key) : NULL;
    Py_XDECREF(key);
    return found;
}

/* PyTorch marks a view as negated or conjugated without touching its memory, and DLPack can't tell. */
static bool is_plain(PyObject *value, const Tensor *tensor) {
    static PyObject *questions[2];
    if (!questions[0] && !(questions[0] = PyUnicode_InternFromString("is_neg"))) return false;
    if (!questions[1] && !(questions[1] = PyUnicode_InternFromString("is_conj"))) return false;
    for (int n = 0; n <= (tensor->code == CODE_COMPLEX); n++) {
        PyObject *answer = PyObject_CallMethodNoArgs(value, questions[n]);
        bool is_marked = answer != Py_False;
        Py_XDECREF(answer);
        if (is_marked) return false;
    }
    return true;
}

static bool read_described(Arguments *arguments, uint32_t *key, PyObject *value, const ExchangeApi *api) {
    Tensor tensor;
    if (api->major != 1 || !api->describe || api->describe(value, &tensor) < 0) return false;
    if (!tensor.data || tensor.lanes != 1 || tensor.ndim > NPY_MAXDIMS) return false;
    if (tensor.ndim && !tensor.strides) return false;
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    for (int axis = 0; axis < tensor.ndim; axis++) {
        if (tensor.strides[axis] > MAX_EXTENT || tensor.strides[axis] < -MAX_EXTENT) return false;
        shape[axis] = tensor.shape[axis];
        strides[axis] = tensor.strides[axis] * (tensor.bits / 8);
    }
    if (!is_plain(value, &tensor)) return false;
    PyArray_Descr *dtype = (PyArray_Descr *)look_up(tensor_dtypes, tensor.code << 8 | tensor.bits);
    Block *block = NULL;
    if (tensor.device_type != DEVICE_CPU) {
        void *handle;
        block = (Block *)look_up(guest_blocks, (long long)tensor.device_type << 32 | tensor.device_number);
        if (!block || api->current_stream(tensor.device_type, tensor.device_number, &handle) < 0) return false;
        int64_t stream = handle ? (intptr_t)handle : DEFAULT_STREAM;
        if (arguments->guest_stream && arguments->guest_stream != stream) return false;
        arguments->guest_stream = stream;
    }
    int64_t address = (int64_t)((uintptr_t)tensor.data + tensor.byte_offset);
    if (!dtype || (block && block->lent_low <= address && address < block->lent_high)) return false;
    return read_array(arguments, key, value, block, dtype, address, tensor.ndim, shape, strides, true);
}

bool read_tensor(Arguments *arguments, uint32_t *key, PyObject *value, PyObject *api_capsule) {
    const ExchangeApi *api = PyCapsule_GetPointer(api_capsule, "dlpack_exchange_api");
    if (api && read_described(arguments, key, value, api)) return true;
    PyErr_Clear();
    return false;
}

static PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int n = 0; tuple && n < count; n++) {
        PyObject *number = PyLong_FromLongLong(numbers[n]);
        if (number) PyTuple_SET_ITEM(tuple, n, number);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

/* Gives (owner, address, device, (code, bits, lanes), shape, strides in elements or None, writable). */
PyObject *import_tensor(PyObject *module, PyObject *capsule) {
    bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_BufferError, "this is no DLPack capsule, or it has been used already");
    const char *name = versioned ? VERSIONED : LEGACY;
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (versioned && ((Versioned *)managed)->major != 1)
        return PyErr_Format(PyExc_BufferError, "DLPack %u is unknown", ((Versioned *)managed)->major);
    const Tensor *tensor = versioned ? &((Versioned *)managed)->tensor : &((Legacy *)managed)->tensor;
    bool writable = !versioned || !(((Versioned *)managed)->flags & READ_ONLY);
    PyObject *owner = PyCapsule_New(managed, name, delete_unless_taken);
    if (!owner) return NULL;
    PyCapsule_SetName(capsule, versioned ? "used_" VERSIONED : "used_" LEGACY);
    return Py_BuildValue("NK(ii)(iii)NNN", owner, (unsigned long long)((uintptr_t)tensor->data + tensor->byte_offset),
                         tensor->device_type, tensor->device_number, tensor->code, tensor->bits, tensor->lanes,
                         tuple_of(tensor->shape, tensor->ndim),
                         tensor->strides ? tuple_of(tensor->strides, tensor->ndim) : Py_NewRef(Py_None),
                         PyBool_FromLong(writable));
}

typedef struct {
    union {
        Legacy legacy;
        Versioned versioned;
    };
    PyObject *owner;
    int64_t axes[];
} Export;

/* A consumer may call this from any thread, and after Python has ended. */
static void delete_export(Export *export) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(export->owner);
        PyGILState_Release(state);
    }
    PyMem_RawFree(export);
}

static void delete_legacy(Legacy *managed) { delete_export(managed->context); }
static void delete_versioned(Versioned *managed) { delete_export(managed->context); }

/* export_tensor(view, owner, address, device, code, versioned, copied). The strides are whole elements. */
PyObject *export_tensor(PyObject *module, PyObject *args) {
    View *view;
    PyObject *owner;
    unsigned long long address;
    int device_type, device_number, code, versioned, copied;
    if (!PyArg_ParseTuple(args, "O!OK(ii)ipp", &ViewType, &view, &owner, &address, &device_type, &device_number, &code,
                          &versioned, &copied))
        return NULL;
    int ndim = view->ndim, itemsize = (int)PyDataType_ELSIZE(view->dtype);
    Export *export = PyMem_RawMalloc(sizeof(Export) + 2 * (size_t)ndim * sizeof(int64_t));
    if (!export) return PyErr_NoMemory();
    export->owner = Py_NewRef(owner);
    for (int axis = 0; axis < ndim; axis++) {
        export->axes[axis] = view->axes[axis];
        export->axes[ndim + axis] = view->axes[ndim + axis] / itemsize;
    }
    Tensor tensor = {(void *)(uintptr_t)address, device_type, device_number, ndim, (uint8_t)code,
                     (uint8_t)(8 * itemsize), 1, export->axes, export->axes + ndim, 0};
    uint64_t flags = (view->writable ? 0 : READ_ONLY) | (copied ? COPIED : 0);
    if (versioned) export->versioned = (Versioned){1, 0, export, delete_versioned, flags, tensor};
    else export->legacy = (Legacy){tensor, export, delete_legacy};
    PyObject *capsule = PyCapsule_New(export, versioned ? VERSIONED : LEGACY, delete_unless_taken);
    if (!capsule) delete_export(export);
    return capsule;
}
