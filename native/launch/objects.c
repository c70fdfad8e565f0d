/* Packs the objects among a launch's arguments, as `Reads.pack` in runtime/launch/objects.py does. */
#include "launch.h"

PyTypeObject *constant_class;
static PyTypeObject *packed_class, *own_method_class;

/* set_packed_classes(Packed, Constant, OwnMethod) */
PyObject *set_packed_classes(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyType_Type, &packed_class, &PyType_Type, &constant_class, &PyType_Type,
                          &own_method_class))
        return NULL;
    Py_INCREF(args); /* for good, which keeps the three alive */
    Py_RETURN_NONE;
}

static PyObject *boxed(PyTypeObject *type, PyObject *item) {
    PyObject *box = type->tp_alloc(type, 1);
    if (box) PyTuple_SET_ITEM(box, 0, Py_NewRef(item));
    return box;
}

static PyObject *pack(PyObject *value, PyObject *reads, int *room);

/* `read` is (name, reads, is_constant). */
static PyObject *pack_attribute(PyObject *owner, PyObject *read, int *room) {
    PyObject *value = PyObject_GetAttr(owner, PyTuple_GET_ITEM(read, 0));
    if (!value) return NULL;
    if (PyTuple_GET_ITEM(read, 2) == Py_True) Py_SETREF(value, boxed(constant_class, value));
    else if (PyMethod_Check(value) && PyMethod_GET_SELF(value) == owner)
        Py_SETREF(value, boxed(own_method_class, PyMethod_GET_FUNCTION(value)));
    else Py_SETREF(value, pack(value, PyTuple_GET_ITEM(read, 1), room));
    return value;
}

/* A struct sequence has more items than it shows, so it can't be made here. */
static bool is_plain_tuple(PyObject *value) {
    const PyMemberDef *members = Py_TYPE(value)->tp_members;
    return PyTuple_Check(value) && !PyObject_TypeCheck(value, packed_class) && !(members && members->name);
}

static PyObject *pack(PyObject *value, PyObject *reads, int *room) {
    if (--*room < 0) return NULL;
    if (!PyDict_GET_SIZE(reads)) return Py_NewRef(value);
    PyObject *layout = Py_XNewRef(PyDict_GetItem(reads, (PyObject *)Py_TYPE(value)));
    if (!layout && !is_plain_tuple(value)) return Py_NewRef(value);
    PyTypeObject *type = layout ? (PyTypeObject *)PyTuple_GET_ITEM(layout, 0) : Py_TYPE(value);
    PyObject *parts = layout ? PyTuple_GET_ITEM(layout, 1) : value;
    Py_ssize_t count = PyTuple_GET_SIZE(parts);
    PyObject *made = type == &PyTuple_Type ? PyTuple_New(count) : type->tp_alloc(type, count);
    for (Py_ssize_t n = 0; made && n < count; n++) {
        PyObject *part = PyTuple_GET_ITEM(parts, n);
        PyObject *item = layout ? pack_attribute(value, part, room) : pack(part, reads, room);
        if (item) PyTuple_SET_ITEM(made, n, item);
        else Py_CLEAR(made);
    }
    Py_XDECREF(layout);
    return made;
}

/* `reads` has one item for each value. Gives a tuple, or NULL without an exception. */
PyObject *pack_objects(PyObject *const *values, PyObject *reads) {
    int room = MAX_LEAVES;
    PyObject *made = PyTuple_New(PyTuple_GET_SIZE(reads));
    for (Py_ssize_t n = 0; made && n < PyTuple_GET_SIZE(reads); n++) {
        PyObject *item = pack(values[n], PyTuple_GET_ITEM(reads, n), &room);
        if (item) PyTuple_SET_ITEM(made, n, item);
        else Py_CLEAR(made);
    }
    if (!made) forget_error();
    return made;
}
