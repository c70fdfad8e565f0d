/* PyTorch's tensors on the warm path: bumps the versions of written ones, and misses where PyTorch might object. */
#include "launch.h"

static PyTypeObject *tensor_type; /* NULL until Python has been given a tensor */
static PyObject *is_grad_enabled, *increment_version;
static PyObject *questions; /* (a function, its usual answer) */

PyObject *set_pytorch(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!OOO!", &PyType_Type, &tensor_type, &is_grad_enabled, &increment_version,
                          &PyTuple_Type, &questions))
        return NULL;
    Py_INCREF(args); /* for good */
    Py_RETURN_NONE;
}

static bool is_tensor(PyObject *value) { return !PyArray_CheckExact(value) && PyObject_TypeCheck(value, tensor_type); }

/* The tensor that an array was made from: a borrowed reference, or NULL. */
PyObject *tensor_behind(PyObject *owner) {
    while (tensor_type && owner && owner != Py_None) {
        if (PyTuple_CheckExact(owner) && PyTuple_GET_SIZE(owner)) {
            if (is_tensor(owner = PyTuple_GET_ITEM(owner, 0))) return owner;
        } else if (PyArray_Check(owner)) {
            owner = PyArray_BASE((PyArrayObject *)owner);
        } else {
            owner = PyObject_TypeCheck(owner, &ViewType) ? ((View *)owner)->keeper : NULL;
        }
    }
    return NULL;
}

PyObject *find_tensor(PyObject *module, PyObject *array) {
    PyObject *tensor = tensor_behind(array);
    return Py_NewRef(tensor ? tensor : Py_None);
}

/* Takes the reference to the answer. */
static bool is_answer(PyObject *answer, PyObject *wanted) {
    bool same = answer == wanted;
    if (!answer) PyErr_Clear();
    Py_XDECREF(answer);
    return same;
}

/* Whether a launch has nothing that PyTorch would have to record, and writes no tensor with repeated elements. */
bool tensors_allow(const Arguments *arguments, const char *written) {
    static PyObject *name;
    if (!tensor_type) return true;
    if (!name && !(name = PyUnicode_InternFromString("requires_grad"))) return is_answer(NULL, Py_None);
    bool has_tensors = false;
    for (int n = 0; n < arguments->array_count; n++) {
        const ArrayLeaf *leaf = &arguments->arrays[n];
        if (is_tensor(leaf->value)) {
            if (!is_answer(PyObject_GetAttr(leaf->value, name), Py_False) &&
                !is_answer(PyObject_CallNoArgs(is_grad_enabled), Py_False))
                return false;
        } else if (!written[n] || !tensor_behind(leaf->value)) {
            continue;
        }
        if (written[n] && may_repeat(leaf->ndim, leaf->axes, leaf->axes + leaf->ndim, 1)) return false;
        has_tensors = true;
    }
    for (Py_ssize_t n = 0; has_tensors && n < PyTuple_GET_SIZE(questions); n++) {
        PyObject *pair = PyTuple_GET_ITEM(questions, n);
        if (!is_answer(PyObject_CallNoArgs(PyTuple_GET_ITEM(pair, 0)), PyTuple_GET_ITEM(pair, 1))) return false;
    }
    return true;
}

/* False, without an exception, if PyTorch refuses. */
bool bump_versions(const Arguments *arguments, const char *written) {
    for (int n = 0; tensor_type && n < arguments->array_count; n++) {
        const ArrayLeaf *leaf = &arguments->arrays[n];
        if (!written[n]) continue;
        PyObject *tensor = is_tensor(leaf->value) ? leaf->value : tensor_behind(leaf->value);
        if (!tensor) continue;
        PyObject *tensors = PyTuple_Pack(1, tensor);
        bool is_done = is_answer(tensors ? PyObject_CallOneArg(increment_version, tensors) : NULL, Py_None);
        Py_XDECREF(tensors);
        if (!is_done) return false;
    }
    return true;
}
