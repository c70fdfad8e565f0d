/* Views of memory: their spans, their base class, and making one from a block that waits in the pool. */
#include "launch.h"
#include "overflow.h"

PyTypeObject *view_class = &ViewType;

void find_span(int64_t address, int ndim, const npy_intp *shape, const npy_intp *strides, int64_t itemsize,
               int64_t *low, int64_t *high) {
    uint64_t first = (uint64_t)address, last = (uint64_t)address + (uint64_t)itemsize;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] == 0) {
            *low = *high = 0; /* overlaps nothing */
            return;
        }
        uint64_t reach = (uint64_t)(shape[axis] - 1) * (uint64_t)strides[axis];
        if (strides[axis] < 0) first += reach;
        else last += reach;
    }
    *low = (int64_t)first;
    *high = (int64_t)last;
}

bool dense(int ndim, const npy_intp *shape, const npy_intp *strides, uint64_t step) {
    bool adjacent = true;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (shape[axis] == 0) return true;
        adjacent &= shape[axis] == 1 || (uint64_t)strides[axis] == step;
        step *= (uint64_t)shape[axis];
    }
    return adjacent;
}

/* Whether elements may overlap. False only if each axis steps over all that the axes of no larger stride reach. */
bool may_repeat(int ndim, const int64_t *shape, const int64_t *strides, uint64_t itemsize) {
    for (int axis = 0; axis < ndim; axis++) {
        uint64_t step = (uint64_t)llabs(strides[axis]), reach = itemsize;
        for (int other = 0; other < ndim; other++) {
            uint64_t stride = (uint64_t)llabs(strides[other]);
            if (other != axis && stride <= step) reach += stride * (uint64_t)(shape[other] - 1);
        }
        if (shape[axis] > 1 && step < reach) return true;
    }
    return false;
}

PyObject *set_view_class(PyObject *module, PyObject *type) {
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, &ViewType))
        return PyErr_Format(PyExc_TypeError, "expected a class of views");
    view_class = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

PyObject *make_view(Block *block, PyArray_Descr *dtype, int64_t address, int ndim, const npy_intp *shape,
                    const npy_intp *strides, bool writable, PyObject *keeper) {
    View *self = (View *)view_class->tp_alloc(view_class, 0);
    if (!self) return NULL;
    self->block = (Block *)Py_NewRef(block);
    block->arrays++;
    self->dtype = (PyArray_Descr *)Py_NewRef(dtype);
    self->keeper = Py_NewRef(keeper);
    self->axes = PyMem_Malloc(2 * (size_t)ndim * sizeof(npy_intp));
    if (!self->axes) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    memcpy(self->axes, shape, (size_t)ndim * sizeof(npy_intp));
    memcpy(self->axes + ndim, strides, (size_t)ndim * sizeof(npy_intp));
    int64_t low, high;
    find_span(address, ndim, shape, strides, PyDataType_ELSIZE(dtype), &low, &high);
    self->address = address;
    self->low = low;
    self->high = high;
    self->ndim = ndim;
    self->writable = writable;
    return (PyObject *)self;
}

/* The number of axes, or -1, without an exception, for anything but Python ints. */
static int read_axes(PyObject *given, npy_intp *axes) {
    bool is_tuple = PyTuple_Check(given);
    Py_ssize_t ndim = is_tuple ? PyTuple_GET_SIZE(given) : 1;
    if (ndim > NPY_MAXDIMS) return -1;
    for (Py_ssize_t axis = 0; axis < ndim; axis++) {
        PyObject *number = is_tuple ? PyTuple_GET_ITEM(given, axis) : given;
        int overflow;
        if (!PyLong_CheckExact(number)) return -1;
        axes[axis] = (npy_intp)PyLong_AsLongLongAndOverflow(number, &overflow);
        if (overflow) return -1;
    }
    return (int)ndim;
}

typedef struct {
    int ndim;
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
} Axes;

static bool read_layout(PyObject *shape, PyObject *strides, Axes *axes) {
    axes->ndim = read_axes(shape, axes->shape);
    if (axes->ndim >= 0 && read_axes(strides, axes->strides) == axes->ndim) return true;
    PyErr_Format(PyExc_ValueError, "no array has shape %R and strides %R", shape, strides);
    return false;
}

PyObject *span(PyObject *module, PyObject *args) {
    PyObject *shape, *strides;
    long long address, itemsize;
    Axes axes;
    if (!PyArg_ParseTuple(args, "LOOL", &address, &shape, &strides, &itemsize) || !read_layout(shape, strides, &axes))
        return NULL;
    int64_t low, high;
    find_span(address, axes.ndim, axes.shape, axes.strides, itemsize, &low, &high);
    return Py_BuildValue("LL", (long long)low, (long long)high);
}

PyObject *is_dense(PyObject *module, PyObject *args) {
    PyObject *shape, *strides;
    unsigned long long itemsize;
    Axes axes;
    if (!PyArg_ParseTuple(args, "OOK", &shape, &strides, &itemsize) || !read_layout(shape, strides, &axes)) return NULL;
    return PyBool_FromLong(dense(axes.ndim, axes.shape, axes.strides, itemsize));
}

static PyObject *view_over(PyObject *unused, PyObject *args) {
    Block *block;
    PyArray_Descr *dtype;
    PyObject *shape, *strides, *keeper = Py_None;
    long long address;
    int writable = 1;
    Axes axes;
    if (!PyArg_ParseTuple(args, "O!O!LOO|pO", &BlockType, &block, &PyArrayDescr_Type, &dtype, &address, &shape,
                          &strides, &writable, &keeper) ||
        !read_layout(shape, strides, &axes))
        return NULL;
    return make_view(block, dtype, address, axes.ndim, axes.shape, axes.strides, writable, keeper);
}

static void view_dealloc(View *self) {
    Block *block = self->block;
    if (--block->arrays == 0) Py_CLEAR(block->watch);
    if (block->arrays == 0 && block->bin && PyList_Check(block->bin)) {
        block->authors = 0;
        if (PyList_Append(block->bin, (PyObject *)block) < 0) PyErr_WriteUnraisable(NULL);
    }
    PyMem_Free(self->axes);
    Py_XDECREF(self->twin);
    Py_DECREF(self->keeper);
    Py_DECREF(self->dtype);
    Py_DECREF(block);
    Py_TYPE(self)->tp_free(self);
}

/* NumPy's array of a view's layout and dtype: a borrowed reference, or NULL. It must never reach the user, and its
   elements are there only if the device's addresses are the host's. */
PyObject *twin_of(View *view) {
    int64_t address = view->address + (view->block->has_pointers && view->address ? 0 : (int64_t)1 << 56);
    if (!view->twin)
        view->twin = make_host_view(view->dtype, address, view->ndim, view->axes, view->axes + view->ndim,
                                    view->writable, (PyObject *)view->block);
    return view->twin;
}

/* The view for one that NumPy has made of the twin. NULL, and no exception, if it is empty or unusual. */
PyObject *view_like(const View *view, PyArrayObject *part) {
    const npy_intp *shape = PyArray_DIMS(part), *strides = PyArray_STRIDES(part);
    for (int axis = 0; axis < PyArray_NDIM(part); axis++) /* a step may make the stride of a single element huge */
        if (!shape[axis] || strides[axis] > MAX_EXTENT || strides[axis] < -MAX_EXTENT) return NULL;
    int64_t offset = (intptr_t)PyArray_DATA(part) - (intptr_t)PyArray_DATA((PyArrayObject *)view->twin);
    View *made = (View *)make_view(view->block, PyArray_DESCR(part), view->address + offset, PyArray_NDIM(part), shape,
                                   strides, PyArray_ISWRITEABLE(part), view->keeper);
    if (made) made->is_scalar = view->is_scalar && !made->ndim;
    return (PyObject *)made;
}

/* Whether NumPy gives a view for the key, and reads no element. */
static bool gives_view(const View *view, PyObject *key) {
    bool is_tuple = PyTuple_CheckExact(key);
    PyObject **parts = is_tuple ? PySequence_Fast_ITEMS(key) : &key;
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(key) : 1, ints = 0;
    for (Py_ssize_t n = 0; n < count; n++) {
        if (PyLong_CheckExact(parts[n]) || (!PySlice_Check(parts[n]) && PyArray_IsScalar(parts[n], Integer))) ints++;
        else if (!PySlice_Check(parts[n]) && parts[n] != Py_None && parts[n] != Py_Ellipsis) return false;
    }
    return ints < count || ints != view->ndim;
}

/* NumPy works out the views. Other keys, and errors, are for the method `_indexed`. */
static PyObject *view_subscript(View *self, PyObject *key) {
    static PyObject *method;
    PyObject *part = gives_view(self, key) && twin_of(self) ? PyObject_GetItem(self->twin, key) : NULL;
    PyObject *result = part ? view_like(self, (PyArrayObject *)part) : NULL;
    Py_XDECREF(part);
    if (result) ((View *)result)->is_scalar = false;
    if (result || (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))) return result;
    PyErr_Clear();
    if (!method && !(method = PyUnicode_InternFromString("_indexed"))) return NULL;
    result = PyObject_CallMethodOneArg((PyObject *)self, method, key);
    View *element = result && Py_IS_TYPE(result, view_class) ? (View *)result : NULL;
    /* A write to a copy of an element would be lost. */
    if (element && element->is_scalar && element->block != self->block) element->writable = false;
    return result;
}

static Py_ssize_t view_length(View *self) {
    if (!self->ndim) PyErr_SetString(PyExc_TypeError, "a 0-d array has no len()");
    return self->ndim ? self->axes[0] : -1;
}

/* With this a view is a sequence, as `reversed` needs. */
static PyObject *view_item(View *self, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index), *item = key ? view_subscript(self, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static PyObject *view_transposed(View *self, void *unused) {
    if (!self->ndim) return Py_NewRef(self);
    npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    for (int axis = 0; axis < self->ndim; axis++) {
        shape[axis] = self->axes[self->ndim - 1 - axis];
        strides[axis] = self->axes[2 * self->ndim - 1 - axis];
    }
    return make_view(self->block, self->dtype, self->address, self->ndim, shape, strides, self->writable, self->keeper);
}

static PyObject *view_size(View *self, void *unused) {
    return PyLong_FromSsize_t(PyArray_MultiplyList(self->axes, self->ndim));
}

static PyObject *view_shape(View *self, void *unused) { return PyArray_IntTupleFromIntp(self->ndim, self->axes); }

static PyObject *view_strides(View *self, void *unused) {
    return PyArray_IntTupleFromIntp(self->ndim, self->axes + self->ndim);
}

static PyObject *view_is_dense(View *self, void *unused) {
    return PyBool_FromLong(dense(self->ndim, self->axes, self->axes + self->ndim, PyDataType_ELSIZE(self->dtype)));
}

PyTypeObject ViewType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.launch.ViewBase",
    .tp_basicsize = sizeof(View),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = (destructor)view_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)view_length, .sq_item = (ssizeargfunc)view_item},
    .tp_as_mapping = &(PyMappingMethods){.mp_length = (lenfunc)view_length, .mp_subscript = (binaryfunc)view_subscript},
    .tp_methods = (PyMethodDef[]){{"_over", (PyCFunction)view_over, METH_VARARGS | METH_STATIC, NULL}, {NULL}},
    .tp_getset = (PyGetSetDef[]){
        {"shape", (getter)view_shape, NULL, "The length of each axis."},
        {"strides", (getter)view_strides, NULL, "The bytes between neighbours on each axis."},
        {"size", (getter)view_size, NULL, "The number of elements."},
        {"T", (getter)view_transposed, NULL, "A view with the axes in reverse order."},
        {"_is_dense", (getter)view_is_dense, NULL, "Whether the elements are adjacent, in C order."},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"dtype", T_OBJECT, offsetof(View, dtype), READONLY, "The type of the elements."},
        {"ndim", T_INT, offsetof(View, ndim), READONLY, "The number of axes."},
        {"_block", T_OBJECT, offsetof(View, block), READONLY},
        {"_keeper", T_OBJECT, offsetof(View, keeper), READONLY},
        {"_address", T_LONGLONG, offsetof(View, address), READONLY},
        {"_low", T_LONGLONG, offsetof(View, low), READONLY},
        {"_high", T_LONGLONG, offsetof(View, high), READONLY},
        {"_writable", T_BOOL, offsetof(View, writable), READONLY},
        {"_is_scalar", T_BOOL, offsetof(View, is_scalar)},
        {NULL},
    },
};

PyObject *make_host_view(PyArray_Descr *dtype, int64_t address, int ndim, const npy_intp *shape,
                         const npy_intp *strides, bool writable, PyObject *owner) {
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), ndim, shape, strides,
                                           (void *)(intptr_t)address, writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0) Py_CLEAR(array);
    return array;
}

/* host_array(address, shape, strides, dtype, owner, writable): a NumPy view of memory that `owner` keeps alive. */
PyObject *host_array(PyObject *module, PyObject *args) {
    unsigned long long address;
    PyObject *shape, *strides, *dtype, *owner;
    int writable;
    Axes axes;
    if (!PyArg_ParseTuple(args, "KOOO!Op", &address, &shape, &strides, &PyArrayDescr_Type, &dtype, &owner, &writable) ||
        !read_layout(shape, strides, &axes))
        return NULL;
    if (!address) return PyErr_Format(PyExc_ValueError, "no array has the address 0");
    PyArray_Descr *type = (PyArray_Descr *)dtype;
    return make_host_view(type, (int64_t)address, axes.ndim, axes.shape, axes.strides, writable, owner);
}

PyObject *may_overlap_itself(PyObject *module, PyObject *given) {
    if (!PyArray_Check(given)) return PyErr_Format(PyExc_TypeError, "expected a NumPy array");
    PyArrayObject *array = (PyArrayObject *)given;
    const int64_t *shape = (const int64_t *)PyArray_DIMS(array), *strides = (const int64_t *)PyArray_STRIDES(array);
    return PyBool_FromLong(may_repeat(PyArray_NDIM(array), shape, strides, PyArray_ITEMSIZE(array)));
}

PyObject *host_address(PyObject *module, PyObject *array) {
    if (!PyArray_Check(array)) return PyErr_Format(PyExc_TypeError, "expected a NumPy array");
    return PyLong_FromVoidPtr(PyArray_DATA((PyArrayObject *)array));
}

/* There are eight classes to a doubling, so at most an eighth is wasted. */
static int64_t round_size(int64_t size) {
    int64_t step = 256;
    while (step * 16 < size) step *= 2;
    return size ? (size + step - 1) & -step : step;
}

PyObject *size_class(PyObject *module, PyObject *size) {
    long long bytes = PyLong_AsLongLong(size);
    if (bytes == -1 && PyErr_Occurred()) return NULL;
    return PyLong_FromLongLong(round_size(bytes));
}

bool is_plain_number(const PyArray_Descr *dtype) {
    int number = dtype->type_num;
    if (!PyArray_ISNBO(dtype->byteorder)) return false;
    if (PyTypeNum_ISUSERDEF(number)) return !strcmp(dtype->typeobj->tp_name, "ml_dtypes.bfloat16");
    return PyTypeNum_ISNUMBER(number) && number != NPY_LONGDOUBLE && number != NPY_CLONGDOUBLE;
}

/* A new reference to a block that no other stream is using, or NULL without an exception. */
static Block *take_block(StreamState *state, int64_t size) {
    PyObject *key = PyLong_FromLongLong(round_size(size));
    PyObject *bin = key ? PyDict_GetItem(state->bins, key) : NULL;
    Py_XDECREF(key);
    if (!key) PyErr_Clear();
    if (!bin || PyList_GET_SIZE(bin) == 0) return NULL;
    Py_ssize_t last = PyList_GET_SIZE(bin) - 1;
    Block *block = (Block *)PyList_GET_ITEM(bin, last);
    for (Py_ssize_t n = 0; n < block->use_count; n++) {
        const Use *use = &block->uses[n];
        if (use->state != state && use->ticket > use->state->completed) return NULL;
    }
    Py_SET_SIZE(bin, last); /* the list's reference becomes the caller's */
    return block;
}

/* A C-ordered array over a block from the pool. NULL, and no exception, on a miss. */
PyObject *take_array(StreamState *state, PyArray_Descr *dtype, int ndim, const npy_intp *shape) {
    npy_intp strides[NPY_MAXDIMS];
    int64_t size = PyDataType_ELSIZE(dtype);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        strides[axis] = (npy_intp)size;
        if (shape[axis] <= 0 || mc_mul_overflows(size, shape[axis], &size) || size > MAX_EXTENT) return NULL;
    }
    Block *block = take_block(state, size);
    PyObject *array = block ? make_view(block, dtype, block->address, ndim, shape, strides, true, Py_None) : NULL;
    Py_XDECREF(block);
    return array;
}

/* pooled_array(shape, dtype, device): such an array, or None on a miss. */
PyObject *pooled_array(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    npy_intp shape[NPY_MAXDIMS];
    PyArray_Descr *dtype;
    if (count != 3) return PyErr_Format(PyExc_TypeError, "expected a shape, a dtype and a device");
    if (!PyArray_DescrConverter(args[1], &dtype)) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    int ndim = read_axes(args[0], shape);
    bool usual = ndim >= 0 && is_plain_number(dtype) && !are_allocations_seen();
    StreamState *state = usual ? find_state(args[2] == Py_None ? NULL : args[2], Py_Ellipsis) : NULL;
    PyObject *array = state ? take_array(state, dtype, ndim, shape) : NULL;
    Py_DECREF(dtype);
    return array || PyErr_Occurred() ? array : Py_NewRef(Py_None);
}
