/* The loop behind hal.Queue.submit. It runs steps that Python has prepared, and launches through entries. */
#include "launch.h"

/* `check` runs Python code, which is where signals are handled and other threads get the GIL. */
#define STEPS_BETWEEN_CHECKS 1024

/* A step is (an entry's capsule, words, the group as three words or None), or else a function of no arguments. */
typedef struct {
    mc_entry *entry;
    const int64_t *words, *group;
} Step;

static bool read_step(PyObject *given, Step *step) {
    PyObject *capsule, *words, *group;
    *step = (Step){NULL};
    if (!PyTuple_CheckExact(given)) return true;
    if (!PyArg_ParseTuple(given, "OSO", &capsule, &words, &group)) return false;
    step->words = (const int64_t *)PyBytes_AS_STRING(words);
    step->group = PyBytes_Check(group) ? (const int64_t *)PyBytes_AS_STRING(group) : NULL;
    return (step->entry = PyCapsule_GetPointer(capsule, MC_ENTRY_CAPSULE));
}

static void free_steps(PyObject *capsule) {
    PyMem_Free(PyCapsule_GetPointer(capsule, "manycore.steps"));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

/* pack_steps(steps): a tuple of steps, in the form that `repeat` takes. */
PyObject *pack_steps(PyObject *module, PyObject *given) {
    if (!PyTuple_Check(given)) return PyErr_Format(PyExc_TypeError, "expected a tuple of steps");
    Step *steps = PyMem_New(Step, PyTuple_GET_SIZE(given) + 1);
    if (!steps) return PyErr_NoMemory();
    PyObject *packed = PyCapsule_New(steps, "manycore.steps", free_steps);
    if (!packed) PyMem_Free(steps);
    else PyCapsule_SetContext(packed, Py_NewRef(given));
    for (Py_ssize_t n = 0; packed && n < PyTuple_GET_SIZE(given); n++)
        if (!read_step(PyTuple_GET_ITEM(given, n), &steps[n])) Py_CLEAR(packed);
    return packed;
}

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result;
}

/* repeat(steps, times, entry_handle, check, immediate) */
PyObject *repeat(PyObject *module, PyObject *args) {
    PyObject *packed, *check;
    long long times;
    unsigned long long handle, done = 0;
    int immediate;
    if (!PyArg_ParseTuple(args, "OLKOp", &packed, &times, &handle, &check, &immediate)) return NULL;
    const Step *steps = PyCapsule_GetPointer(packed, "manycore.steps");
    if (!steps) return NULL;
    PyObject *given = PyCapsule_GetContext(packed);
    void *queue = (void *)(uintptr_t)handle;
    for (; times > 0; times--) {
        for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(given); n++) {
            const Step *step = &steps[n];
            if (++done % STEPS_BETWEEN_CHECKS == 0 && !succeeded(PyObject_CallOneArg(check, Py_False))) return NULL;
            int status = immediate ? MC_REPORTED : MC_LAUNCHED;
            if (step->entry) status = step->entry->launch(step->entry, queue, step->words, step->group);
            else if (!succeeded(PyObject_CallNoArgs(PyTuple_GET_ITEM(given, n)))) status = MC_FAILED;
            if (status == MC_FAILED) return NULL;
            if (status == MC_REPORTED && !succeeded(PyObject_CallOneArg(check, Py_True))) return NULL;
        }
    }
    Py_RETURN_NONE;
}
