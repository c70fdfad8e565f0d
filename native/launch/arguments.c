/* Lays arguments out as compiler/signature.py describes, and makes a key that tells their types apart.

   The key may be finer than the types, and is made for dtypes that no kernel takes too: no plan has such a key. */
#include "launch.h"

static int64_t bits_of(double number) {
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

/* Gives the number of words, or 0 if the scalar is no number. */
static int read_scalar(PyObject *scalar, int64_t words[2], int *type_number) {
    PyArray_Descr *dtype = PyArray_DescrFromScalar(scalar);
    if (!dtype) {
        PyErr_Clear();
        return 0;
    }
    int count = dtype->kind == 'c' ? 2 : 1;
    size_t size = (size_t)PyDataType_ELSIZE(dtype) / (size_t)count;
    *type_number = dtype->type_num;
    int64_t bytes[2];
    if (size <= 8 && PyTypeNum_ISNUMBER(*type_number)) {
        PyArray_ScalarAsCtype(scalar, bytes); /* the faster way, but of bfloat16 it gives an address */
    } else if (size > 8 || !PyTypeNum_ISUSERDEF(*type_number) || PyArray_Pack(dtype, bytes, scalar) < 0) {
        PyErr_Clear();
        count = 0;
    }
    Py_DECREF(dtype);
    for (int part = 0; part < count; part++) {
        words[part] = 0;
        memcpy(&words[part], (char *)bytes + (size_t)part * size, size);
    }
    return count;
}

bool read_array(Arguments *arguments, uint32_t *key, PyObject *value, Block *block, const PyArray_Descr *dtype,
                int64_t address, int ndim, const npy_intp *shape, const npy_intp *strides, bool writable) {
    int64_t itemsize = PyDataType_ELSIZE(dtype), unit = dtype->kind == 'c' ? itemsize / 2 : itemsize;
    if (unit < 1 || unit > 8 || (unit & (unit - 1)) || !PyArray_ISNBO(dtype->byteorder)) return false;
    int64_t low_bits = address;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] > MAX_EXTENT || strides[axis] > MAX_EXTENT || strides[axis] < -MAX_EXTENT) return false;
        low_bits |= strides[axis];
    }
    bool unaligned = (low_bits & (unit - 1)) || (arguments->unaligned && arguments->unaligned[arguments->array_count]);
    bool dense = ndim == 0 || shape[ndim - 1] < 2 || strides[ndim - 1] == itemsize;
    *key = key_code(unaligned ? BYTES_KEY : dense ? DENSE_KEY : STRIDED_KEY, dtype->type_num, ndim);

    int shift = unaligned ? 0 : (unit > 1) + (unit > 2) + (unit > 4);
    int64_t *words = arguments->words + arguments->word_count;
    words[0] = address;
    for (int axis = 0; axis < ndim; axis++) {
        words[1 + axis] = shape[axis];
        words[1 + ndim + axis] = strides[axis] >> shift;
    }
    arguments->word_count += 1 + 2 * ndim;

    ArrayLeaf *leaf = &arguments->arrays[arguments->array_count++];
    *leaf = (ArrayLeaf){.block = block, .writable = writable, .ndim = ndim, .axes = words + 1, .value = value};
    leaf->width = (int)(itemsize >> shift);
    find_span(address, ndim, shape, strides, itemsize, &leaf->low, &leaf->high);
    return true;
}

bool read_value(Arguments *arguments, PyObject *value, bool is_constant, int depth) {
    if (!has_room(arguments)) return false;
    uint32_t *key = &arguments->key[arguments->key_count++];
    int64_t *words = arguments->words + arguments->word_count;
    int count = 1, type_number, overflow = 0;
    if (is_constant) {
        count = 0;
    } else if (PyArray_CheckExact(value)) {
        PyArrayObject *array = (PyArrayObject *)value;
        return read_array(arguments, key, value, NULL, PyArray_DESCR(array), (intptr_t)PyArray_DATA(array),
                          PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array), PyArray_ISWRITEABLE(array));
    } else if (PyFloat_CheckExact(value)) {
        *key = key_code(WEAK_KEY, NPY_DOUBLE, 0);
        words[0] = bits_of(PyFloat_AS_DOUBLE(value));
    } else if (PyLong_CheckExact(value) || PyBool_Check(value)) {
        *key = key_code(WEAK_KEY, PyBool_Check(value) ? NPY_BOOL : NPY_INT64, 0);
        words[0] = PyLong_AsLongLongAndOverflow(value, &overflow);
    } else if (Py_IS_TYPE(value, view_class) || PyObject_TypeCheck(value, &ViewType)) {
        View *view = (View *)value;
        return read_array(arguments, key, value, view->block, view->dtype, view->address, view->ndim, view->axes,
                          view->axes + view->ndim, view->writable);
    } else if (PyComplex_CheckExact(value)) {
        *key = key_code(WEAK_KEY, NPY_CDOUBLE, 0);
        words[0] = bits_of(PyComplex_RealAsDouble(value));
        words[1] = bits_of(PyComplex_ImagAsDouble(value));
        count = 2;
    } else if (PyTuple_Check(value)) {
        if (depth >= MAX_NESTING || PyTuple_GET_SIZE(value) > MAX_LEAVES) return false;
        *key = key_code(TUPLE_KEY, (int)PyTuple_GET_SIZE(value), 0);
        arguments->objects[arguments->object_count++] = (PyObject *)Py_TYPE(value);
        for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(value); n++)
            if (!read_value(arguments, PyTuple_GET_ITEM(value, n), Py_IS_TYPE(value, constant_class), depth + 1))
                return false;
        return true;
    } else if (PyArray_IsScalar(value, Generic)) {
        count = read_scalar(value, words, &type_number);
        if (count) *key = key_code(SCALAR_KEY, type_number, 0);
    } else {
        PyObject *api = PyDict_GetItem(exchange_apis, (PyObject *)Py_TYPE(value));
        if (api) return read_tensor(arguments, key, value, api);
        count = 0;
    }
    if (count == 0) {
        *key = key_code(CONSTANT_KEY, 0, 0);
        arguments->objects[arguments->object_count++] = value;
    }
    arguments->word_count += count;
    return !overflow;
}

void start_arguments(Arguments *arguments) {
    arguments->unaligned = NULL;
    arguments->guest_stream = 0;
    arguments->word_count = MC_HEADER_WORDS;
    arguments->key_count = arguments->object_count = arguments->array_count = 0;
}

/* Appends the words and arrays, and replaces the key. Borrows the values. Gives false, and no exception, on a miss. */
bool read_arguments(Arguments *arguments, PyObject *const *values, Py_ssize_t count, const char *is_constant) {
    arguments->key_count = arguments->object_count = 0;
    for (Py_ssize_t n = 0; n < count; n++)
        if (!read_value(arguments, values[n], is_constant && is_constant[n], 0)) return false;
    return true;
}

bool are_disjoint(const Arguments *arguments, const char *written) {
    for (int n = 0; n < arguments->array_count; n++) {
        const ArrayLeaf *a = &arguments->arrays[n];
        if (written[n] && may_repeat(a->ndim, a->axes, a->axes + a->ndim, (uint64_t)a->width)) return false;
        for (int other = 0; written[n] && other < arguments->array_count; other++) {
            const ArrayLeaf *b = &arguments->arrays[other];
            bool overlap = a->low < b->high && b->low < a->high && address_space(a) == address_space(b);
            if (overlap && other != n) return false;
        }
    }
    return true;
}

/* Whether `b` is what `bindings.weakly` made of a value with the `signature.constant_key` of `a`. It may miss, and runs
   no Python code. */
bool same_value(PyObject *a, PyObject *b) {
    if (a == b) return true;
    if (!a || !b) return false;
    if (Py_TYPE(a) != Py_TYPE(b)) return a == strong(b);
    if (PyMethod_Check(a))
        return PyMethod_GET_FUNCTION(a) == strong(PyMethod_GET_FUNCTION(b)) &&
               same_value(PyMethod_GET_SELF(a), PyMethod_GET_SELF(b));
    if (PyFloat_Check(a)) return bits_of(PyFloat_AS_DOUBLE(a)) == bits_of(PyFloat_AS_DOUBLE(b));
    if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a)) return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    if (PyComplex_CheckExact(a))
        return !memcmp(&((PyComplexObject *)a)->cval, &((PyComplexObject *)b)->cval, sizeof(Py_complex));
    if (PyTuple_Check(a)) {
        if (PyTuple_GET_SIZE(a) != PyTuple_GET_SIZE(b)) return false;
        for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(a); n++)
            if (!same_value(PyTuple_GET_ITEM(a, n), PyTuple_GET_ITEM(b, n))) return false;
        return true;
    }
    int64_t first[2] = {0}, second[2] = {0};
    int type_number;
    return PyArray_IsScalar(a, Generic) && read_scalar(a, first, &type_number) &&
           read_scalar(b, second, &type_number) && first[0] == second[0] && first[1] == second[1];
}

/* (key, objects) */
PyObject *pack_key(const Arguments *arguments) {
    PyObject *objects = PyTuple_New(arguments->object_count);
    if (!objects) return NULL;
    for (int n = 0; n < arguments->object_count; n++) PyTuple_SET_ITEM(objects, n, Py_NewRef(arguments->objects[n]));
    return Py_BuildValue("y#N", (char *)arguments->key, arguments->key_count * (Py_ssize_t)sizeof(uint32_t), objects);
}

/* key_of(values, is_constant): (key, objects), or None if there are too many values. */
PyObject *key_of(PyObject *module, PyObject *args) {
    PyObject *values;
    const char *is_constant;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!y#", &PyTuple_Type, &values, &is_constant, &count)) return NULL;
    if (count != PyTuple_GET_SIZE(values)) return PyErr_Format(PyExc_ValueError, "expected one flag for each value");
    Arguments arguments;
    start_arguments(&arguments);
    if (!read_arguments(&arguments, PySequence_Fast_ITEMS(values), count, is_constant)) Py_RETURN_NONE;
    return pack_key(&arguments);
}
