/* Reads other threads' stacks in one step.
   CPython 3.11 may collect garbage while it makes a frame object, and a finalizer may then let the frame's thread run
   and return. From Python, `sys._current_frames()` and `f_back` can therefore crash or deadlock.
   A frame's attributes point into its thread's stack, so they too are read here, before that thread can end. */
#include "launch.h"

static PyObject *frames_from(PyFrameObject *top, Py_ssize_t depth) {
    PyObject *frames = PyList_New(0);
    PyFrameObject *frame = (PyFrameObject *)Py_NewRef(top);
    while (frames && frame && PyList_GET_SIZE(frames) < depth) {
        PyObject *entry = Py_BuildValue("ONN", frame, PyFrame_GetCode(frame), PyFrame_GetGlobals(frame));
        if (!entry || PyList_Append(frames, entry) < 0) Py_CLEAR(frames);
        Py_XDECREF(entry);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    return frames;
}

PyObject *stacks(PyObject *module, PyObject *args) {
    Py_ssize_t depth = PY_SSIZE_T_MAX, position = 0;
    if (!PyArg_ParseTuple(args, "|n", &depth)) return NULL;
    PyObject *sys = PyImport_ImportModule("sys"), *thread, *top;
    if (!sys) return NULL;
    int was_collecting = PyGC_Disable();
    PyObject *tops = PyObject_CallMethod(sys, "_current_frames", NULL), *found = tops ? PyDict_New() : NULL;
    while (found && PyDict_Next(tops, &position, &thread, &top)) {
        PyObject *frames = frames_from((PyFrameObject *)top, depth);
        if (!frames || PyDict_SetItem(found, thread, frames) < 0) Py_CLEAR(found);
        Py_XDECREF(frames);
    }
    if (was_collecting) PyGC_Enable();
    Py_XDECREF(tops);
    Py_DECREF(sys);
    return found;
}
