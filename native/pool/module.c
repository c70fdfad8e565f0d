/* manycore._native.pool: runs compiled kernels on every core. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>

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

typedef struct { int64_t word, value; } condition;

/* backends/cpu/tuning decides all that has to do with routes. Everything here needs the GIL. */
typedef struct {
    PyObject_HEAD
    mc_entry entry;
    mc_code code;
    condition *conditions; /* the words of the launches that the code is for */
    size_t condition_count;
    PyObject *routes;      /* a tuple of launchers, of which the first that can takes a launch in this one's place */
    int licence;           /* the least that `tuning` must be for that, and for consulting Python */
    double seconds, due;   /* that its launches have run, and after which Python wants to see one */
} CpuLauncher;

static int is_deterministic;

/* A shorter launch is mostly the call, which no schedule makes quicker. */
#define LEAST_TUNED_SECONDS 1e-5

static PyTypeObject CpuLauncherType;
static PyObject *out_of_memory_error;
static int tuning, is_consulting;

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

/* Unless `seconds` is NULL, it gains the time taken. */
static int execute(const mc_code *code, const int64_t *words, const mc_box *slice, PyObject *source, PyObject *list,
                   double *seconds) {
    run self;
    int threads = is_deterministic && code->schedule.adds_adjoints ? 1 : mc_threads_count();
    if (mc_plan(&self.launch, code, words, slice, threads) < 0) {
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
    int64_t began = seconds && !self.launch.is_brief ? mc_now() : 0;
    if (!self.launch.is_brief) {
        self.caller = PyThread_get_thread_ident();
        self.callers_mode = float_mode();
        mc_watch_begin(&watch, &self.launch.context.flags);
        self.thread = PyEval_SaveThread();
    }
    if (mc_run(&self.launch) < 0) self.out_of_memory = 1;
    if (!self.launch.is_brief) {
        double taken = seconds ? 1e-9 * (double)(mc_now() - began) : 0;
        PyEval_RestoreThread(self.thread);
        if (taken >= LEAST_TUNED_SECONDS) *seconds += taken;
        if (mc_watch_end(&watch) < 0) self.interrupted = 1;
    }

    if (self.out_of_memory && !self.interrupted)
        PyErr_SetString(out_of_memory_error, "the host has no room for a kernel's local memory or its prints");
    if (self.out_of_memory || self.interrupted) return deliver(self.latest, source, NULL);
    return self.latest ? deliver(self.latest, source, list) : MC_LAUNCHED;
}

static int takes(const CpuLauncher *self, const int64_t *words) {
    for (size_t n = 0; n < self->condition_count; n++) {
        if (words[self->conditions[n].word] != self->conditions[n].value) return 0;
    }
    return 1;
}

static CpuLauncher *route_for(CpuLauncher *self, const int64_t *words) {
    for (Py_ssize_t n = 0; self->routes && n < PyTuple_GET_SIZE(self->routes); n++) {
        CpuLauncher *route = (CpuLauncher *)PyTuple_GET_ITEM(self->routes, n);
        if (takes(route, words)) return route;
    }
    return self;
}

/* The thread that was consulting is not in a forked child. */
static void forget_consulting(void) { is_consulting = 0; }

/* Gives 1 if Python has run the launch, 0 if it has left that to us, and -1 if it has raised an exception. */
static int consult(CpuLauncher *self, const int64_t *words, PyObject *list) {
    is_consulting = 1;
    Py_ssize_t size = (Py_ssize_t)(self->code.schedule.word_count * (int64_t)sizeof(int64_t));
    PyObject *answer = PyObject_CallMethod((PyObject *)self, "consult", "y#O", words, size, list);
    is_consulting = 0;
    int has_run = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return has_run;
}

static int launch_tuned(CpuLauncher *self, const int64_t *words, PyObject *list) {
    CpuLauncher *route = route_for(self, words);
    if (route->seconds >= route->due && !is_consulting) {
        int has_run = consult(self, words, list);
        if (has_run) return has_run < 0 ? MC_FAILED : PyList_GET_SIZE(list) ? MC_REPORTED : MC_LAUNCHED;
        route = tuning >= self->licence ? route_for(self, words) : self;
    }
    Py_INCREF(route); /* the routes may change meanwhile */
    int status = execute(&route->code, words, NULL, (PyObject *)self, list, isinf(route->due) ? NULL : &route->seconds);
    Py_DECREF(route);
    return status;
}

static int launch_entry(mc_entry *entry, void *queue, const int64_t *words, const int64_t *group) {
    CpuLauncher *self = CONTAINER(entry, CpuLauncher, entry);
    Py_INCREF(self);
    int status = tuning >= self->licence ? launch_tuned(self, words, queue)
                                         : execute(&self->code, words, NULL, (PyObject *)self, queue, NULL);
    Py_DECREF(self);
    return status;
}

static int launcher_init(CpuLauncher *self, PyObject *args, PyObject *keywords) {
    unsigned long long fast, edge, general;
    const char *guard, *schedule, *conditions;
    Py_ssize_t guard_size, schedule_size, conditions_size;
    PyObject *base;
    if (!PyArg_ParseTuple(args, "(KKK)y#y#y#O", &fast, &edge, &general, &guard, &guard_size, &schedule, &schedule_size,
                          &conditions, &conditions_size, &base)) return -1;
    if (guard_size / sizeof(mc_step) > MC_MAX_STEPS || schedule_size != sizeof(mc_schedule) || self->code.guard) {
        PyErr_SetString(PyExc_ValueError, "a launcher takes one guard and one schedule, once");
        return -1;
    }
    void *steps = PyMem_Malloc(guard_size + 1);
    if (!steps || !(self->conditions = PyMem_Malloc(conditions_size + 1))) {
        PyMem_Free(steps);
        PyErr_NoMemory();
        return -1;
    }
    self->code = (mc_code){(mc_function)(uintptr_t)fast, (mc_function)(uintptr_t)edge, (mc_function)(uintptr_t)general,
                           memcpy(steps, guard, guard_size), guard_size / sizeof(mc_step)};
    memcpy(&self->code.schedule, schedule, sizeof(mc_schedule));
    /* It may call the base's general version. */
    int64_t room = PyObject_TypeCheck(base, &CpuLauncherType) ? ((CpuLauncher *)base)->code.schedule.scratch_size : 0;
    if (self->code.schedule.scratch_size < room) self->code.schedule.scratch_size = room;
    memcpy(self->conditions, conditions, conditions_size);
    self->condition_count = conditions_size / sizeof(condition);
    self->licence = INT_MAX;
    self->due = INFINITY;
    self->entry.launch = launch_entry;
    return 0;
}

static void launcher_dealloc(CpuLauncher *self) {
    PyMem_Free((void *)self->code.guard);
    PyMem_Free(self->conditions);
    Py_XDECREF(self->routes);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *launcher_launch(CpuLauncher *self, PyObject *args) {
    PyObject *words, *list;
    if (!PyArg_ParseTuple(args, "SO!", &words, &PyList_Type, &list)) return NULL;
    if (launch_entry(&self->entry, list, (const int64_t *)PyBytes_AS_STRING(words), NULL) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static PyObject *launcher_run_slice(CpuLauncher *self, PyObject *args) {
    CpuLauncher *route;
    PyObject *words, *list;
    long long start[3], stop[3];
    if (!PyArg_ParseTuple(args, "O!S(LLL)(LLL)O!", &CpuLauncherType, &route, &words, start, start + 1, start + 2, stop,
                          stop + 1, stop + 2, &PyList_Type, &list)) return NULL;
    const int64_t *numbers = (const int64_t *)PyBytes_AS_STRING(words);
    if (!takes(route, numbers)) return PyErr_Format(PyExc_ValueError, "the code is not for this launch");
    mc_box slice = {{start[0], start[1], start[2]}, {stop[0], stop[1], stop[2]}};
    int is_whole = !start[0] && !start[1] && !start[2] && !memcmp(slice.stop, numbers + MC_GRID_WORD, sizeof slice.stop);
    if (execute(&route->code, numbers, is_whole ? NULL : &slice, (PyObject *)self, list, NULL) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static PyObject *launcher_takes(CpuLauncher *self, PyObject *args) {
    PyObject *words;
    if (!PyArg_ParseTuple(args, "S", &words)) return NULL;
    return PyBool_FromLong(takes(self, (const int64_t *)PyBytes_AS_STRING(words)));
}

static PyObject *launcher_is_licensed(CpuLauncher *self, void *unused) { return PyBool_FromLong(tuning >= self->licence); }

static PyObject *launcher_has_groups(CpuLauncher *self, void *unused) {
    return PyBool_FromLong(self->code.schedule.has_groups != 0);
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
    .tp_methods = (PyMethodDef[]){
        {"launch", (PyCFunction)launcher_launch, METH_VARARGS},
        {"run_slice", (PyCFunction)launcher_run_slice, METH_VARARGS},
        {"takes", (PyCFunction)launcher_takes, METH_VARARGS},
        {NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"routes", T_OBJECT, offsetof(CpuLauncher, routes)},
        {"licence", T_INT, offsetof(CpuLauncher, licence)},
        {"seconds", T_DOUBLE, offsetof(CpuLauncher, seconds)},
        {"due", T_DOUBLE, offsetof(CpuLauncher, due)},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){
        {"entry", (getter)launcher_entry},
        {"has_groups", (getter)launcher_has_groups},
        {"is_licensed", (getter)launcher_is_licensed},
        {NULL},
    },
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
    if (execute(&code, call.header, NULL, NULL, NULL, NULL) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static PyObject *configure(PyObject *module, PyObject *args) {
    int threads, flush_denormal;
    if (!PyArg_ParseTuple(args, "ipip", &threads, &flush_denormal, &tuning, &is_deterministic)) return NULL;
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
    mc_in_forked_child(forget_consulting);
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &CpuLauncherType) < 0) Py_CLEAR(module);
    return module;
}
