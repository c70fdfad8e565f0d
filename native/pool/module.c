/* manycore._native.pool: runs compiled kernels on every core. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "entry.h"
#include "grid.h"
#include "interrupts.h"
#include "system.h"

#define CONTAINER(pointer, type, field) ((type *)((char *)(pointer) - offsetof(type, field)))

typedef struct record {
    struct record *earlier;
    int32_t site, is_fault, count;
    int64_t item_and_values[];
} record;

typedef struct {
    mc_launch launch;
    _Atomic(record *) latest;
    atomic_int out_of_memory;
    int interrupted;
    PyThreadState *thread;
    unsigned long caller; /* the thread's identifier */
    uint64_t callers_mode; /* of floats */
} run;

typedef struct {
    PyObject_HEAD
    mc_entry entry;
    mc_code code;
} CpuLauncher;

static PyObject *out_of_memory_error;

static void report(mc_context *context, int32_t site, int32_t is_fault, const int64_t *item_and_values, int32_t count) {
    run *self = CONTAINER(context, run, launch.context);
    if (is_fault && atomic_fetch_or(&context->flags, MC_STOP) & MC_STOP) return;
    size_t size = (size_t)(3 + count) * sizeof(int64_t);
    record *new = malloc(sizeof(record) + size);
    if (!new) {
        self->out_of_memory = 1;
        context->flags |= MC_STOP;
        return;
    }
    *new = (record){NULL, site, is_fault, count};
    memcpy(new->item_and_values, item_and_values, size);
    new->earlier = atomic_exchange(&self->latest, new);
}

/* A handler that raises stops the launch. After any other, it goes on from where it is. */
static void check_signals(mc_job *job) {
    run *self = CONTAINER(job, run, launch.job);
    *job->flags &= ~MC_ATTEND;
    if (self->interrupted) return;
    uint64_t kernels_mode = float_mode();
    set_float_mode(self->callers_mode);
    PyEval_RestoreThread(self->thread);
    self->interrupted = PyErr_CheckSignals() < 0;
    if (self->interrupted) *job->flags |= MC_STOP;
    self->thread = PyEval_SaveThread();
    set_float_mode(kernels_mode);
}

static void heed(mc_context *context) {
    run *self = CONTAINER(context, run, launch.context);
    mc_job *job = &self->launch.job;
    if (mc_has_flag(job, MC_ATTEND) && PyThread_get_thread_ident() == self->caller) check_signals(job);
}

/* Frees the records. Unless `list` is NULL, first appends them to it, oldest first. */
static int deliver(record *latest, PyObject *source, PyObject *list) {
    record *oldest = NULL;
    while (latest) {
        record *earlier = latest->earlier;
        latest->earlier = oldest;
        oldest = latest;
        latest = earlier;
    }
    for (record *next; oldest; oldest = next) {
        next = oldest->earlier;
        long long *words = (long long *)oldest->item_and_values;
        PyObject *tuple = !list ? NULL : Py_BuildValue("Oi(LLL)y#O", source, oldest->site, words[0], words[1], words[2],
                                                       words + 3, oldest->count * (Py_ssize_t)sizeof(int64_t),
                                                       oldest->is_fault ? Py_True : Py_False);
        if (!tuple || PyList_Append(list, tuple) < 0) list = NULL;
        Py_XDECREF(tuple);
        free(oldest);
    }
    return list ? MC_REPORTED : MC_FAILED;
}

static int execute(const mc_code *code, const int64_t *words, const int64_t grid[3], PyObject *source, PyObject *list) {
    run self;
    if (mc_plan(&self.launch, code, words, grid) < 0) {
        PyErr_SetString(PyExc_OverflowError, "the grid has too many work-items");
        return MC_FAILED;
    }
    atomic_init(&self.latest, NULL);
    atomic_init(&self.out_of_memory, 0);
    self.interrupted = 0;
    self.launch.context.report = report;
    self.launch.context.heed = heed;
    self.launch.job.attend = check_signals;
    mc_watch watch;
    if (!self.launch.is_brief) {
        self.caller = PyThread_get_thread_ident();
        self.callers_mode = float_mode();
        mc_watch_begin(&watch, &self.launch.context.flags);
        self.thread = PyEval_SaveThread();
    }
    if (mc_run(&self.launch) < 0) self.out_of_memory = 1;
    if (!self.launch.is_brief) {
        PyEval_RestoreThread(self.thread);
        if (mc_watch_end(&watch) < 0) self.interrupted = 1;
    }

    if (self.out_of_memory && !self.interrupted)
        PyErr_SetString(out_of_memory_error, "the host has no room for a kernel's local memory or its prints");
    if (self.out_of_memory || self.interrupted) return deliver(self.latest, source, NULL);
    return self.latest ? deliver(self.latest, source, list) : MC_LAUNCHED;
}

static int launch_entry(mc_entry *entry, void *queue, const int64_t *words, const int64_t *group) {
    CpuLauncher *self = CONTAINER(entry, CpuLauncher, entry);
    Py_INCREF(self);
    int status = execute(&self->code, words, words + MC_GRID_WORD, (PyObject *)self, queue);
    Py_DECREF(self);
    return status;
}

static int launcher_init(CpuLauncher *self, PyObject *args, PyObject *keywords) {
    unsigned long long fast, edge, general;
    const char *guard, *schedule;
    Py_ssize_t guard_size, schedule_size;
    if (!PyArg_ParseTuple(args, "(KKK)y#y#", &fast, &edge, &general, &guard, &guard_size, &schedule, &schedule_size)) {
        return -1;
    }
    if (guard_size / sizeof(mc_step) > MC_MAX_STEPS || schedule_size != sizeof(mc_schedule) || self->code.guard) {
        PyErr_SetString(PyExc_ValueError, "a launcher takes one guard and one schedule, once");
        return -1;
    }
    void *steps = PyMem_Malloc(guard_size + 1);
    if (!steps) {
        PyErr_NoMemory();
        return -1;
    }
    self->code = (mc_code){(mc_function)(uintptr_t)fast, (mc_function)(uintptr_t)edge, (mc_function)(uintptr_t)general,
                           memcpy(steps, guard, guard_size), guard_size / sizeof(mc_step)};
    memcpy(&self->code.schedule, schedule, sizeof(mc_schedule));
    self->entry.launch = launch_entry;
    return 0;
}

static void launcher_dealloc(CpuLauncher *self) {
    PyMem_Free((void *)self->code.guard);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *launcher_launch(CpuLauncher *self, PyObject *args) {
    PyObject *words, *list;
    if (!PyArg_ParseTuple(args, "SO!", &words, &PyList_Type, &list)) return NULL;
    if (launch_entry(&self->entry, list, (const int64_t *)PyBytes_AS_STRING(words), NULL) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static void release_launcher(PyObject *capsule) {
    Py_DECREF(CONTAINER(PyCapsule_GetPointer(capsule, MC_ENTRY_CAPSULE), CpuLauncher, entry));
}

static PyObject *launcher_entry(CpuLauncher *self, void *unused) {
    PyObject *capsule = PyCapsule_New(&self->entry, MC_ENTRY_CAPSULE, release_launcher);
    if (capsule) Py_INCREF(self);
    return capsule;
}

static PyTypeObject CpuLauncherType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "manycore._native.pool.CpuLauncher",
    .tp_basicsize = sizeof(CpuLauncher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)launcher_init,
    .tp_dealloc = (destructor)launcher_dealloc,
    .tp_methods = (PyMethodDef[]){{"launch", (PyCFunction)launcher_launch, METH_VARARGS}, {NULL}},
    .tp_getset = (PyGetSetDef[]){{"entry", (getter)launcher_entry}, {NULL}},
};

typedef struct {
    int64_t header[MC_HEADER_WORDS];
    void (*function)(const int64_t *words, const int64_t start[3], const int64_t stop[3]);
    const int64_t *words;
} native_call;

static void call_native(const int64_t *header, const int64_t start[3], const int64_t stop[3], mc_context *context,
                        void *scratch) {
    const native_call *call = (const native_call *)header;
    call->function(call->words, start, stop);
}

static PyObject *run_native(PyObject *module, PyObject *args) {
    static const mc_code code = {.general = call_native,
                                 .schedule = {.fast_step = {1, 1, 1}, .general_step = {1, 1, 1}, .cost = 100}};
    unsigned long long address;
    PyObject *words;
    long long grid[3];
    if (!PyArg_ParseTuple(args, "KS(LLL)", &address, &words, &grid[0], &grid[1], &grid[2])) return NULL;
    native_call call = {{grid[0], grid[1], grid[2]}, (void *)(uintptr_t)address, (int64_t *)PyBytes_AS_STRING(words)};
    if (execute(&code, call.header, call.header, NULL, NULL) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static PyObject *configure(PyObject *module, PyObject *args) {
    int threads, flush_denormal;
    if (!PyArg_ParseTuple(args, "ip", &threads, &flush_denormal)) return NULL;
    mc_threads_configure(threads < 1 ? 1 : threads, flush_denormal);
    Py_RETURN_NONE;
}

static PyObject *halt(PyObject *module, PyObject *unused) { return PyBool_FromLong(mc_halt()); }

static PyObject *fail_at_exit(PyObject *module, PyObject *unused) {
    mc_fail_at_exit();
    Py_RETURN_NONE;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "manycore._native.pool",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){
        {"configure", configure, METH_VARARGS},
        {"fail_at_exit", fail_at_exit, METH_NOARGS},
        {"halt", halt, METH_NOARGS},
        {"run_native", run_native, METH_VARARGS},
        {NULL},
    },
};

PyMODINIT_FUNC PyInit_pool(void) {
    PyObject *errors = PyImport_ImportModule("manycore.errors");
    out_of_memory_error = errors ? PyObject_GetAttrString(errors, "OutOfMemoryError") : NULL;
    Py_XDECREF(errors);
    if (!out_of_memory_error) return NULL;
    mc_threads_init();
    mc_interrupts_init();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &CpuLauncherType) < 0) Py_CLEAR(module);
    return module;
}
