/* Queues the kernels that compiler/targets/c emits for OpenCL, without pyopencl's cost for each argument.

   A cl_kernel's arguments are shared state. The GIL is held from setting them until the launch is queued, which keeps
   threads apart. Handles arrive as integers, and the caller keeps their objects alive. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "entry.h"
#include "evaluator.h"

/* The origin and the tag, which follow the argument block. */
enum { TRAILER_BYTES = 32, TAG_WORD = 3, SMALL_BLOCK_WORDS = 256, FIRST_BUFFER = 2 };

/* A driver may hold launches back until a flush. One with many items gets its own, and small ones share one. */
enum { URGENT_ITEMS = 1 << 16, MOST_UNFLUSHED = 64 };

/* clSetKernelArg, clEnqueueNDRangeKernel and clFlush, from the loader that pyopencl uses. */
static int32_t (*set_argument)(void *kernel, uint32_t index, size_t size, const void *value);
static int32_t (*enqueue_range)(void *queue, void *kernel, uint32_t axes, const size_t *offset, const size_t *items,
                                const size_t *group, uint32_t wait_count, const void *waits, void *event);
static int32_t (*flush)(void *queue);
static PyObject *address_name;

typedef struct { size_t items[3], group[3]; } Range;

static int to_pointer(PyObject *number, void *out) {
    *(void **)out = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static int to_sizes(PyObject *tuple, void *out) {
    Py_ssize_t *sizes = out;
    return PyArg_Parse(tuple, "(nnn)", &sizes[0], &sizes[1], &sizes[2]);
}

/* The launch has been made whatever the flush answers, and the next wait meets the same failure. */
static void start_soon(void *queue, const Range *range) {
    static int unflushed; /* of all queues */
    if (range->items[0] * range->items[1] * range->items[2] < URGENT_ITEMS && ++unflushed < MOST_UNFLUSHED) return;
    unflushed = 0;
    flush(queue);
}

/* Gives OpenCL's status, or 1 with a Python exception set. */
static int32_t enqueue(void *queue, void *kernel, const void *block, size_t size, void *report, PyObject *memories,
                       const Range *range) {
    int32_t status = set_argument(kernel, 0, size, block);
    if (!status) status = set_argument(kernel, 1, sizeof report, report ? &report : NULL);
    for (Py_ssize_t n = 0; !status && n < PyTuple_GET_SIZE(memories); n++) {
        PyObject *memory = PyTuple_GET_ITEM(memories, n);
        void *buffer = NULL;
        if (memory != Py_None) {
            PyObject *address = PyObject_GetAttr(memory, address_name);
            bool found = address && to_pointer(address, &buffer);
            Py_XDECREF(address);
            if (!found) return 1;
        }
        status = set_argument(kernel, (uint32_t)(FIRST_BUFFER + n), sizeof buffer, buffer ? &buffer : NULL);
    }
    if (!status) status = enqueue_range(queue, kernel, 3, NULL, range->items, range->group, 0, NULL, NULL);
    if (!status) start_soon(queue, range);
    return status;
}

static PyObject *module_enqueue(PyObject *module, PyObject *args) {
    void *queue, *kernel, *report;
    const char *block;
    Py_ssize_t size;
    PyObject *memories;
    Range range;
    if (!PyArg_ParseTuple(args, "O&O&y#O&O!O&O&", to_pointer, &queue, to_pointer, &kernel, &block, &size, to_pointer,
                          &report, &PyTuple_Type, &memories, to_sizes, range.items, to_sizes, range.group))
        return NULL;
    int32_t status = enqueue(queue, kernel, block, (size_t)size, report, memories, &range);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(status);
}

static PyObject *module_bind(PyObject *module, PyObject *args) {
    if (!PyArg_ParseTuple(args, "O&O&O&", to_pointer, &set_argument, to_pointer, &enqueue_range, to_pointer, &flush))
        return NULL;
    Py_RETURN_NONE;
}

/* A launch of a fast entry, in one piece, which can be made again over the same grid with other arguments. */
typedef struct {
    PyObject_HEAD
    void *kernel;
    PyObject *guard, *hint;
    int needs_disjoint;
    Range range;
} Shortcut;

static PyObject *shortcut_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Shortcut *self = (Shortcut *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    PyObject *guard, *hint;
    if (!PyArg_ParseTuple(args, "O&SpOO&O&", to_pointer, &self->kernel, &guard, &self->needs_disjoint, &hint,
                          to_sizes, self->range.items, to_sizes, self->range.group)) {
        Py_DECREF(self);
        return NULL;
    }
    self->guard = Py_NewRef(guard);
    self->hint = Py_NewRef(hint);
    return (PyObject *)self;
}

static void shortcut_free(Shortcut *self) {
    Py_XDECREF(self->guard);
    Py_XDECREF(self->hint);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *shortcut_repeat(Shortcut *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 6 || !PyBytes_Check(args[1])) return PyErr_Format(PyExc_TypeError, "repeat takes a launch");
    int64_t block[SMALL_BLOCK_WORDS];
    size_t size = (size_t)PyBytes_GET_SIZE(args[1]);
    if (!PyTuple_Check(args[2]) || size + TRAILER_BYTES > sizeof block) Py_RETURN_FALSE;
    memcpy(block, PyBytes_AS_STRING(args[1]), size);
    memset((char *)block + size, 0, TRAILER_BYTES);

    int is_same = PyObject_RichCompareBool(args[3], self->hint, Py_EQ);
    void *queue, *report;
    if (is_same < 0 || !to_pointer(args[0], &queue) || !to_pointer(args[4], &report)) return NULL;
    block[size / sizeof *block + TAG_WORD] = PyLong_AsLongLong(args[5]);
    if (PyErr_Occurred()) return NULL;
    if (!is_same || (self->needs_disjoint && !block[MC_DISJOINT_WORD])) Py_RETURN_FALSE;
    const mc_step *steps = (const mc_step *)PyBytes_AS_STRING(self->guard);
    size_t step_count = (size_t)PyBytes_GET_SIZE(self->guard) / sizeof *steps;
    if (!mc_guard_holds(steps, step_count, block, (int64_t[3]){0}, block + MC_GRID_WORD)) Py_RETURN_FALSE;

    /* If the driver refuses, the caller tries the long way, which names the error. */
    int32_t status = enqueue(queue, self->kernel, block, size + TRAILER_BYTES, report, args[2], &self->range);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(!status);
}

static PyTypeObject ShortcutType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.opencl.Shortcut",
    .tp_basicsize = sizeof(Shortcut),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = shortcut_new,
    .tp_dealloc = (destructor)shortcut_free,
    .tp_methods = (PyMethodDef[]){{"repeat", (PyCFunction)(void (*)(void))shortcut_repeat, METH_FASTCALL, NULL}, {0}},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "manycore._native.opencl",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"bind", module_bind, METH_VARARGS, NULL},
                                 {"enqueue", module_enqueue, METH_VARARGS, NULL},
                                 {0}},
};

PyMODINIT_FUNC PyInit_opencl(void) {
    if (!(address_name = PyUnicode_InternFromString("address"))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ShortcutType) < 0) Py_CLEAR(module);
    return module;
}
