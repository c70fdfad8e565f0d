/* Gives the back ends that launch from Python the rules by which the others launch from C. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "entry.h"
#include "evaluator.h"
#include "grids.h"

static int read_triple(PyObject *tuple, void *out) {
    int64_t *sizes = out;
    return PyArg_Parse(tuple, "(LLL)", &sizes[0], &sizes[1], &sizes[2]);
}

static PyObject *triple(const int64_t sizes[3]) { return Py_BuildValue("LLL", sizes[0], sizes[1], sizes[2]); }

static int all_positive(const int64_t *sizes, int count) {
    while (count && sizes[count - 1] > 0) count--;
    if (count) PyErr_SetString(PyExc_ValueError, "a size is not positive");
    return !count;
}

static PyObject *guard_holds(PyObject *module, PyObject *args) {
    PyObject *guard, *block;
    if (!PyArg_ParseTuple(args, "SS", &guard, &block)) return NULL;
    size_t count = (size_t)PyBytes_GET_SIZE(guard) / sizeof(mc_step);
    if (count > MC_MAX_STEPS) return PyErr_Format(PyExc_ValueError, "not a guard");
    const mc_step *steps = (const mc_step *)PyBytes_AS_STRING(guard);
    const int64_t *words = (const int64_t *)PyBytes_AS_STRING(block);
    return PyBool_FromLong(mc_guard_holds(steps, count, words, (int64_t[3]){0}, words + MC_GRID_WORD));
}

static PyObject *pick_group(PyObject *module, PyObject *args) {
    int64_t grid[3], items, shape[3], width, compute_units, group[3];
    if (!PyArg_ParseTuple(args, "O&LO&LL", read_triple, grid, &items, read_triple, shape, &width, &compute_units) ||
        !all_positive(grid, 3) || !all_positive(shape, 3) || !all_positive((int64_t[]){items, width}, 2))
        return NULL;
    mc_pick_group(grid, items, shape, width, compute_units, group);
    return triple(group);
}

static PyObject *piece_at(PyObject *module, PyObject *args) {
    int64_t grid[3], group[3], most_groups[3], origin[3], counts[3];
    if (!PyArg_ParseTuple(args, "O&O&O&O&", read_triple, grid, read_triple, group, read_triple, most_groups,
                          read_triple, origin) ||
        !all_positive(group, 3) || !all_positive(most_groups, 3))
        return NULL;
    mc_count_groups(grid, group, most_groups, origin, counts);
    PyObject *next = mc_next_origin(grid, group, counts, origin) ? triple(origin) : Py_NewRef(Py_None);
    return Py_BuildValue("NN", triple(counts), next);
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "manycore._native.dispatch",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){{"guard_holds", guard_holds, METH_VARARGS},
                                 {"pick_group", pick_group, METH_VARARGS},
                                 {"piece_at", piece_at, METH_VARARGS},
                                 {NULL}},
};

PyMODINIT_FUNC PyInit_dispatch(void) { return PyModule_Create(&definition); }
