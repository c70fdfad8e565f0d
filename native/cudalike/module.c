/* Queues launches on a CUDA or HIP stream without passing through Python. compiler/targets/c states the layout
   of the parameters, and backends/common/cudalike/transport.py that of the fault pages. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <string.h>
#ifndef _WIN32
#include <pthread.h>
#include <sched.h>
#include <time.h>
#endif

#include "driver.h"
#include "entry.h"
#include "evaluator.h"
#include "grids.h"

#define STREAM_CAPSULE "manycore.cudalike.stream"

enum { ORIGIN_WORD = 0, TAG_WORD = 3, REPORT_WORD = 4, COMPLETED_WORD = 5, TRAILER_WORDS = 6 };
enum { MOST_PARAMETER_WORDS = 32764 / 8 };
enum { PAGES = 8 };
enum { PAGE_SLOTS = 256 };
enum { GRAPH_SERIALS = PAGES * PAGE_SLOTS }; /* the first ones, page by page, are for the launches in graphs */
enum { MOST_PIECES = 1024 };                 /* of a launch in a graph */
enum { KNOWN_LAUNCHES = 4096 }; /* more than the pages have slots */
enum { NOT_INITIALIZED = 3, NOT_READY = 600 }; /* in both drivers */
enum { RELAXED = 2 }; /* in both, the mode in which a thread's calls spoil no capture */
enum { USUAL_ITEMS = 256 }; /* of a block that the kernel leaves open */

/* Within what every device of both vendors allows. HIP counts the work-items of an axis in 32 bits. */
static const int64_t MOST_BLOCKS[3] = {65535, 65535, UINT32_MAX / 1024};
static const int64_t LARGEST_BLOCK[3] = {64, 1024, 1024};
static const int64_t CORNER[3] = {0, 0, 0};

/* The start of a page, in mapped host memory. */
typedef struct {
    volatile uint32_t completed; /* the faults that kernels have written to the page */
    uint32_t read;               /* those that the host has read */
} page_head;

typedef struct {
    mc_probe probe;
    gpu_driver driver;
    void *handle;
    PyObject *raise_status, *next_page;
    PyThread_type_lock lock; /* keeps launches that can fault in the order of their pages and serials */
    const char *pages;
    size_t page_bytes;
    uint64_t counters, page;
    long room; /* the launches that may still use this page */
    uint32_t serial; /* of the latest launch that used a page; above those of graphs */
    unsigned long threads[KNOWN_LAUNCHES]; /* that made the latest of those, by their serials */
    unsigned long replayers[PAGES];        /* the one thread whose graphs use each page, or 0 */
    unsigned forks; /* as of its making */
} gpu_stream;

typedef struct {
    void *function;
    int faults;
    int64_t most_items;
} kernel_version;

/* The work-items in a tile of the jammed version, and its threads, as in compiler/passes/loops.unroll_and_jam.py. */
enum { JAMMED_TILE = 128, JAMMED_THREADS = 32 };
enum { ROW_WORDS = 4 };

typedef struct {
    mc_entry entry;
    kernel_version general, fast, jammed, rows;
    int64_t jams_from[2]; /* the least width, and the least work-items, of a grid that takes `jammed` */
    long long least_row, row_words[ROW_WORDS]; /* a launch takes `rows` if none of these words is below that */
    uint64_t number;
    int64_t words, given_words; /* the host's steps fill the rest */
    int64_t multiprocessors, warp;
    int64_t block[3]; /* zeros unless the kernel is cooperative */
    int needs_disjoint;
    size_t host_step_count, step_count;
    const mc_step *host_steps; /* they lie after the guard's */
    mc_step steps[];
} gpu_kernel;

static unsigned forks;

/* A forked child inherits neither the driver nor its mapped memory. */
static int is_inherited(const gpu_stream *stream) { return stream->forks != forks; }

static int fail(const gpu_stream *stream, int status) {
    Py_XDECREF(PyObject_CallFunction(stream->raise_status, "i", status));
    return MC_FAILED;
}

static int has_reports(const gpu_stream *stream) {
    uint32_t news = 0;
    for (size_t page = 0; stream->pages && page < PAGES; page++) {
        const page_head *head = (const page_head *)(stream->pages + page * stream->page_bytes);
        news |= head->completed ^ head->read;
    }
    return news != 0;
}

static const kernel_version *choose(const gpu_kernel *kernel, const int64_t *words, const int64_t *hint) {
    if (kernel->needs_disjoint && !words[MC_DISJOINT_WORD]) return &kernel->general;
    const int64_t *grid = words + MC_GRID_WORD;
    if (!mc_guard_holds(kernel->steps, kernel->step_count, words, CORNER, grid)) return &kernel->general;
    int is_long = kernel->rows.function && !hint;
    for (int n = 0; is_long && n < ROW_WORDS; n++) is_long = words[kernel->row_words[n]] >= kernel->least_row;
    if (is_long) return &kernel->rows;
    int is_large = grid[2] >= kernel->jams_from[0] && mc_items_in(grid) >= (double)kernel->jams_from[1];
    return kernel->jammed.function && is_large && !hint ? &kernel->jammed : &kernel->fast;
}

static int block_fits(const int64_t block[3], int64_t most_items) {
    for (int axis = 0; axis < 3; axis++)
        if (block[axis] < 1 || block[axis] > LARGEST_BLOCK[axis]) return 0;
    return block[0] * block[1] * block[2] <= most_items;
}

/* Runs without the GIL. A grid with more blocks than the device allows goes in pieces. */
static int queue_pieces(const gpu_stream *stream, void *function, const int64_t grid[3], const int64_t block[3],
                        int64_t *parameters, int64_t words) {
    int64_t *origin = parameters + words + ORIGIN_WORD;
    size_t size = (size_t)(words + TRAILER_WORDS) * sizeof *parameters;
    int64_t blocks[3];
    int status;
    memcpy(origin, CORNER, sizeof CORNER);
    do {
        mc_count_groups(grid, block, MOST_BLOCKS, origin, blocks);
        status = queue_launch(&stream->driver, (gpu_launch){stream->handle, function, blocks, block, parameters, size});
    } while (status == 0 && mc_next_origin(grid, block, blocks, origin));
    return status;
}

static size_t page_number(const gpu_stream *stream) {
    return (size_t)(stream->page - (uintptr_t)stream->pages) / stream->page_bytes;
}

static int turn_page(gpu_stream *stream) {
    PyObject *answer = PyObject_CallNoArgs(stream->next_page);
    if (!answer) return 0;
    unsigned long long pages, page_bytes, page, counters;
    int parsed = PyArg_ParseTuple(answer, "KKKKl", &pages, &page_bytes, &page, &counters, &stream->room);
    Py_DECREF(answer);
    if (!parsed) return 0;
    stream->pages = (const char *)(uintptr_t)pages;
    stream->page_bytes = (size_t)page_bytes;
    stream->page = page;
    stream->counters = counters;
    stream->replayers[page_number(stream)] = 0;
    return 1;
}

static void lock_stream(gpu_stream *stream) {
    if (PyThread_acquire_lock(stream->lock, NOWAIT_LOCK)) return;
    Py_BEGIN_ALLOW_THREADS
    PyThread_acquire_lock(stream->lock, WAIT_LOCK);
    Py_END_ALLOW_THREADS
}

/* Chooses the version, and works out its parameters but for the trailer, its grid of threads and its block. */
static inline const kernel_version *lay_out(const gpu_kernel *kernel, const int64_t *words, const int64_t *hint,
                                            int64_t *parameters, int64_t threads[3], int64_t block[3]) {
    memcpy(parameters, words, (size_t)kernel->given_words * sizeof *words);
    mc_evaluate(kernel->host_steps, kernel->host_step_count, parameters, CORNER, words + MC_GRID_WORD, parameters);
    const kernel_version *version = choose(kernel, parameters, hint);

    int64_t largest[3], items = mc_min(USUAL_ITEMS, version->most_items);
    memcpy(threads, parameters + MC_GRID_WORD, sizeof(int64_t[3]));
    if (version == &kernel->jammed) threads[2] -= threads[2] / JAMMED_TILE * (JAMMED_TILE - JAMMED_THREADS);
    if (version == &kernel->rows) threads[2] *= kernel->warp;
    for (int axis = 0; axis < 3; axis++) largest[axis] = mc_min(threads[axis], LARGEST_BLOCK[axis]);
    if (kernel->block[0]) memcpy(block, kernel->block, sizeof(int64_t[3]));
    else if (version == &kernel->rows) memcpy(block, (int64_t[3]){1, 1, kernel->warp}, sizeof(int64_t[3]));
    else if (hint && block_fits(hint, version->most_items)) memcpy(block, hint, sizeof(int64_t[3]));
    else mc_pick_group(threads, items, largest, kernel->warp, kernel->multiprocessors, block);
    return version;
}

/* A launch reports to `own_buffer` if there is one, else to the stream's current page. */
static int launch_reporting_to(const gpu_kernel *kernel, gpu_stream *stream, const int64_t *words,
                               const int64_t *hint, uint64_t own_buffer) {
    if (is_inherited(stream)) return fail(stream, NOT_INITIALIZED);
    int64_t parameters[MOST_PARAMETER_WORDS], *trailer = parameters + kernel->words, threads[3], block[3];
    const kernel_version *version = lay_out(kernel, words, hint, parameters, threads, block);
    trailer[REPORT_WORD] = (int64_t)own_buffer;
    trailer[COMPLETED_WORD] = 0;
    int uses_page = version->faults && !own_buffer;
    if (uses_page) {
        lock_stream(stream);
        if (stream->room == 0 && !turn_page(stream)) {
            PyThread_release_lock(stream->lock);
            return MC_FAILED;
        }
        stream->room--;
        trailer[REPORT_WORD] = (int64_t)stream->counters;
        trailer[COMPLETED_WORD] = (int64_t)stream->page;
        stream->serial = (stream->serial == UINT32_MAX ? GRAPH_SERIALS : stream->serial) + 1;
        stream->threads[stream->serial % KNOWN_LAUNCHES] = PyThread_get_thread_ident();
    }
    trailer[TAG_WORD] = (int64_t)(kernel->number << 32 | stream->serial);

    /* The driver blocks when its queue is full, and the work ahead may be waiting for another Python thread. */
    int status;
    Py_BEGIN_ALLOW_THREADS
    status = queue_pieces(stream, version->function, threads, block, parameters, kernel->words);
    if (uses_page) PyThread_release_lock(stream->lock);
    Py_END_ALLOW_THREADS
    if (status != 0) return fail(stream, status);
    return has_reports(stream) ? MC_REPORTED : MC_LAUNCHED;
}

static int launch_entry(mc_entry *self, void *queue, const int64_t *words, const int64_t *group) {
    return launch_reporting_to((const gpu_kernel *)self, queue, words, group, 0);
}

static int probe_stream(mc_probe *self, void *handle) {
    const gpu_stream *stream = (const gpu_stream *)self;
    return !is_inherited(stream) && is_capturing(&stream->driver, handle);
}

static void free_stream(gpu_stream *stream) {
    Py_DECREF(stream->raise_status);
    Py_DECREF(stream->next_page);
    if (stream->lock) PyThread_free_lock(stream->lock);
    PyMem_Free(stream);
}

static void drop_stream(PyObject *capsule) { free_stream(PyCapsule_GetPointer(capsule, STREAM_CAPSULE)); }

static int read_driver(PyObject *tuple, void *out) {
    gpu_driver *driver = out;
    unsigned long long home, launch, is_capturing, exchange_mode, get_context, push_context, pop_context, get_device, set_device;
    if (!PyArg_ParseTuple(tuple, "KKKKKKKKK", &home, &launch, &is_capturing, &exchange_mode, &get_context,
                          &push_context, &pop_context, &get_device, &set_device))
        return 0;
    driver->home = (uintptr_t)home;
    driver->launch = (void *)(uintptr_t)launch;
    driver->is_capturing = (void *)(uintptr_t)is_capturing;
    driver->exchange_mode = (void *)(uintptr_t)exchange_mode;
    driver->get_context = (void *)(uintptr_t)get_context;
    driver->push_context = (void *)(uintptr_t)push_context;
    driver->pop_context = (void *)(uintptr_t)pop_context;
    driver->get_device = (void *)(uintptr_t)get_device;
    driver->set_device = (void *)(uintptr_t)set_device;
    return 1;
}

static PyObject *make_stream(PyObject *module, PyObject *args) {
    gpu_driver driver;
    unsigned long long handle;
    PyObject *raise_status, *next_page;
    if (!PyArg_ParseTuple(args, "O&KOO", read_driver, &driver, &handle, &raise_status, &next_page)) return NULL;
    gpu_stream *stream = PyMem_Calloc(1, sizeof *stream);
    if (!stream) return PyErr_NoMemory();
    stream->driver = driver;
    stream->handle = (void *)(uintptr_t)handle;
    stream->probe.is_captured = probe_stream;
    stream->serial = GRAPH_SERIALS + 1;
    stream->forks = forks;
    stream->raise_status = Py_NewRef(raise_status);
    stream->next_page = Py_NewRef(next_page);
    stream->lock = PyThread_allocate_lock();
    PyObject *capsule = stream->lock ? PyCapsule_New(stream, STREAM_CAPSULE, drop_stream) : PyErr_NoMemory();
    if (!capsule) {
        free_stream(stream);
        return NULL;
    }
    return Py_BuildValue("NK", capsule, (unsigned long long)(uintptr_t)stream);
}

static PyObject *stream_has_reports(PyObject *module, PyObject *capsule) {
    const gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream) return NULL;
    return PyBool_FromLong(!is_inherited(stream) && has_reports(stream));
}

static PyObject *thread_of(PyObject *module, PyObject *args) {
    PyObject *capsule;
    unsigned int serial;
    if (!PyArg_ParseTuple(args, "OI", &capsule, &serial)) return NULL;
    const gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream) return NULL;
    if (serial - 1 < GRAPH_SERIALS) return PyLong_FromUnsignedLong(stream->replayers[(serial - 1) / PAGE_SLOTS]);
    return PyLong_FromUnsignedLong(stream->threads[serial % KNOWN_LAUNCHES]);
}

static PyObject *stream_is_captured(PyObject *module, PyObject *capsule) {
    gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    return stream ? PyBool_FromLong(probe_stream(&stream->probe, stream->handle)) : NULL;
}

static PyObject *with_slots(PyObject *module, PyObject *args) {
    PyObject *capsule, *launch, *result = NULL;
    long slots;
    if (!PyArg_ParseTuple(args, "OlO", &capsule, &slots, &launch)) return NULL;
    gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream) return NULL;
    if (slots < 1 || slots > PAGE_SLOTS) return PyErr_Format(PyExc_ValueError, "no page has %ld slots", slots);
    unsigned long thread = PyThread_get_thread_ident();
    lock_stream(stream);
    unsigned long replayer = stream->pages ? stream->replayers[page_number(stream)] : 0;
    if ((stream->room >= slots && (!replayer || replayer == thread)) || turn_page(stream)) {
        size_t page = page_number(stream);
        stream->room -= slots;
        stream->replayers[page] = thread;
        result = PyObject_CallFunction(launch, "((KKk))", (unsigned long long)stream->counters,
                                       (unsigned long long)stream->page, (unsigned long)(page * PAGE_SLOTS + 1));
    }
    PyThread_release_lock(stream->lock);
    return result;
}

static PyObject *forget_pages(PyObject *module, PyObject *capsule) {
    gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream) return NULL;
    stream->pages = NULL;
    stream->room = 0;
    Py_RETURN_NONE;
}

static int read_version(PyObject *tuple, void *out) {
    kernel_version *version = out;
    unsigned long long function;
    long long most_items;
    if (!PyArg_ParseTuple(tuple, "KpL", &function, &version->faults, &most_items)) return 0;
    version->function = (void *)(uintptr_t)function;
    version->most_items = most_items;
    return 1;
}

static int read_triple(PyObject *tuple, void *out) {
    long long z, y, x;
    if (!PyArg_ParseTuple(tuple, "LLL", &z, &y, &x)) return 0;
    memcpy(out, (int64_t[3]){z, y, x}, sizeof(int64_t[3]));
    return 1;
}

static void drop_kernel(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, MC_ENTRY_CAPSULE)); }

static PyObject *make_kernel(PyObject *module, PyObject *args) {
    gpu_kernel fields = {.entry = {launch_entry}};
    const char *guard, *host;
    Py_ssize_t guard_size, host_size;
    long long number, least_width, least_items, words, multiprocessors, warp, *row = fields.row_words;
    if (!PyArg_ParseTuple(args, "L(O&O&O&O&)(LL)(LLLLL)y#y#pLO&LL", &number, read_version, &fields.general,
                          read_version, &fields.fast, read_version, &fields.jammed, read_version, &fields.rows,
                          &least_width, &least_items, &fields.least_row, row, row + 1, row + 2, row + 3, &guard,
                          &guard_size, &host,
                          &host_size, &fields.needs_disjoint, &words, read_triple, fields.block,
                          &multiprocessors, &warp))
        return NULL;
    fields.jams_from[0] = least_width;
    fields.jams_from[1] = least_items;
    fields.number = (uint64_t)number;
    fields.words = fields.given_words = words;
    fields.multiprocessors = multiprocessors;
    fields.warp = warp;
    fields.step_count = (size_t)guard_size / sizeof(mc_step);
    fields.host_step_count = (size_t)host_size / sizeof(mc_step);
    if (words < MC_HEADER_WORDS || words + TRAILER_WORDS > MOST_PARAMETER_WORDS ||
        fields.step_count > MC_MAX_STEPS || fields.host_step_count > MC_MAX_STEPS)
        return PyErr_Format(PyExc_ValueError, "the argument block or a list of steps has an impossible length");

    gpu_kernel *kernel = PyMem_Malloc(sizeof *kernel + (size_t)(guard_size + host_size));
    if (!kernel) return PyErr_NoMemory();
    *kernel = fields;
    memcpy(kernel->steps, guard, (size_t)guard_size);
    kernel->host_steps = memcpy(kernel->steps + kernel->step_count, host, (size_t)host_size);
    for (size_t n = 0; n < kernel->host_step_count; n++)
        kernel->given_words -= kernel->host_steps[n].code == MC_STEP_STORE;
    PyObject *capsule = PyCapsule_New(kernel, MC_ENTRY_CAPSULE, drop_kernel);
    if (!capsule) PyMem_Free(kernel);
    return capsule;
}

static PyObject *launch(PyObject *module, PyObject *args) {
    PyObject *kernel_capsule, *stream_capsule, *group;
    const char *words;
    Py_ssize_t size;
    unsigned long long own_buffer;
    if (!PyArg_ParseTuple(args, "OOy#OK", &kernel_capsule, &stream_capsule, &words, &size, &group, &own_buffer))
        return NULL;
    const gpu_kernel *kernel = PyCapsule_GetPointer(kernel_capsule, MC_ENTRY_CAPSULE);
    gpu_stream *stream = kernel ? PyCapsule_GetPointer(stream_capsule, STREAM_CAPSULE) : NULL;
    int64_t hint[3];
    if (!stream || (group != Py_None && !read_triple(group, hint))) return NULL;
    if (size < kernel->given_words * 8) return PyErr_Format(PyExc_ValueError, "the argument block is too short");
    const int64_t *given = group == Py_None ? NULL : hint;
    if (launch_reporting_to(kernel, stream, (const int64_t *)words, given, own_buffer) == MC_FAILED) return NULL;
    Py_RETURN_NONE;
}

static PyObject *describe(PyObject *module, PyObject *args) {
    PyObject *capsule, *group;
    const char *words;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "Oy#O", &capsule, &words, &size, &group)) return NULL;
    const gpu_kernel *kernel = PyCapsule_GetPointer(capsule, MC_ENTRY_CAPSULE);
    int64_t hint[3], parameters[MOST_PARAMETER_WORDS], threads[3], block[3], blocks[3];
    if (!kernel || (group != Py_None && !read_triple(group, hint))) return NULL;
    if (size < kernel->given_words * 8) return PyErr_Format(PyExc_ValueError, "the argument block is too short");
    const kernel_version *version =
        lay_out(kernel, (const int64_t *)words, group == Py_None ? NULL : hint, parameters, threads, block);
    int64_t *origin = memcpy(parameters + kernel->words + ORIGIN_WORD, CORNER, sizeof CORNER);
    PyObject *pieces = PyList_New(0);
    for (int is_left = 1; pieces && is_left; is_left = mc_next_origin(threads, block, blocks, origin)) {
        if (PyList_GET_SIZE(pieces) == MOST_PIECES) {
            Py_DECREF(pieces);
            Py_RETURN_NONE;
        }
        mc_count_groups(threads, block, MOST_BLOCKS, origin, blocks);
        PyObject *piece = Py_BuildValue("(LLL)y#", (long long)blocks[0], (long long)blocks[1], (long long)blocks[2],
                                        (const char *)parameters, (Py_ssize_t)(kernel->words + TAG_WORD) * 8);
        if (!piece || PyList_Append(pieces, piece) < 0) Py_CLEAR(pieces);
        Py_XDECREF(piece);
    }
    return Py_BuildValue("KN(LLL)N", (unsigned long long)(uintptr_t)version->function, PyBool_FromLong(version->faults),
                         (long long)block[0], (long long)block[1], (long long)block[2], pieces);
}

/* A driver's own thread calls this, and may not enter Python. */
static void raise_flag(void *flag) { *(volatile int *)flag = 1; }

/* It may do so even after Python has ended, so a flag is never freed. */
static PyObject *new_flag(PyObject *module, PyObject *unused) {
    void *flag = calloc(1, sizeof(int));
    return flag ? Py_BuildValue("NN", PyLong_FromVoidPtr(flag), PyLong_FromVoidPtr((void *)raise_flag)) : PyErr_NoMemory();
}

static PyObject *launch_function(PyObject *module, PyObject *args) {
    unsigned long long function;
    PyObject *capsule;
    const char *parameters;
    Py_ssize_t size;
    int64_t blocks[3], block[3];
    unsigned shared;
    if (!PyArg_ParseTuple(args, "KOy#O&O&I", &function, &capsule, &parameters, &size, read_triple, blocks, read_triple,
                          block, &shared))
        return NULL;
    const gpu_stream *stream = PyCapsule_GetPointer(capsule, STREAM_CAPSULE);
    if (!stream) return NULL;
    int status = NOT_INITIALIZED;
    if (!is_inherited(stream)) {
        gpu_launch launch = {stream->handle, (void *)(uintptr_t)function, blocks, block, parameters, (size_t)size,
                             shared};
        Py_BEGIN_ALLOW_THREADS
        status = queue_launch(&stream->driver, launch);
        Py_END_ALLOW_THREADS
    }
    if (status == 0) Py_RETURN_NONE;
    fail(stream, status);
    return NULL;
}

/* Without acquire order, an Arm host may read a record before the count that announces it. */
static PyObject *completed_faults(PyObject *module, PyObject *address) {
    const page_head *head = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred()) return NULL;
    uint32_t completed = head->completed;
    atomic_thread_fence(memory_order_acquire);
    return PyLong_FromUnsignedLong(completed);
}

/* Asks until the event is reached or the time is up, and counts the times that it was not. */
static int poll_event(int (*query)(void *), void *event, double seconds, long *refusals) {
    int status = query(event);
#ifndef _WIN32
    enum { EAGER_QUERIES = 128 }; /* after these, other threads get a turn */
    struct timespec start = {0}, now;
    while (status == NOT_READY) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (++*refusals == 1) start = now;
        if ((double)(now.tv_sec - start.tv_sec) + 1e-9 * (double)(now.tv_nsec - start.tv_nsec) >= seconds) break;
        if (*refusals > EAGER_QUERIES) sched_yield();
        status = query(event);
    }
#endif
    return status;
}

static PyObject *exchange_mode(PyObject *module, PyObject *args) {
    gpu_driver driver;
    int mode;
    if (!PyArg_ParseTuple(args, "O&i", read_driver, &driver, &mode)) return NULL;
    driver.exchange_mode(&mode);
    return PyLong_FromLong(mode);
}

static PyObject *await_event(PyObject *module, PyObject *args) {
    gpu_driver driver;
    unsigned long long query, synchronize, handle;
    double seconds;
    if (!PyArg_ParseTuple(args, "O&(KK)Kd", read_driver, &driver, &query, &synchronize, &handle, &seconds)) return NULL;
    void *event = (void *)(uintptr_t)handle;
    gpu_visit visit = {0};
    long refusals = 0;
    int status;
    Py_BEGIN_ALLOW_THREADS
    if ((status = enter_device(&driver, &visit)) == 0) {
        int mode = RELAXED;
        driver.exchange_mode(&mode);
        status = poll_event((int (*)(void *))(uintptr_t)query, event, seconds, &refusals);
        /* This returns at once. Unlike a query, it also shows what native kernels have printed. */
        if (status == 0) status = ((int (*)(void *))(uintptr_t)synchronize)(event);
        driver.exchange_mode(&mode);
        leave_device(&driver, &visit);
    }
    Py_END_ALLOW_THREADS
    return Py_BuildValue("il", status, refusals);
}

static PyMethodDef methods[] = {
    {"exchange_mode", exchange_mode, METH_VARARGS, NULL},
    {"await_event", await_event, METH_VARARGS, NULL},
    {"completed_faults", completed_faults, METH_O, NULL},
    {"make_stream", make_stream, METH_VARARGS, NULL},
    {"has_reports", stream_has_reports, METH_O, NULL},
    {"forget_pages", forget_pages, METH_O, NULL},
    {"thread_of", thread_of, METH_VARARGS, NULL},
    {"is_captured", stream_is_captured, METH_O, NULL},
    {"with_slots", with_slots, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"new_flag", new_flag, METH_NOARGS, NULL},
    {"make_kernel", make_kernel, METH_VARARGS, NULL},
    {"launch", launch, METH_VARARGS, NULL},
    {"launch_function", launch_function, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "manycore._native.cudalike", NULL, -1, methods};

#ifndef _WIN32
static void note_fork(void) { forks++; }
#endif

PyMODINIT_FUNC PyInit_cudalike(void) {
#ifndef _WIN32
    if (pthread_atfork(NULL, NULL, note_fork) != 0) return PyErr_NoMemory();
#endif
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntConstant(module, "PAGES", PAGES) < 0 ||
                   PyModule_AddIntConstant(module, "RELAXED", RELAXED) < 0 ||
                   PyModule_AddIntConstant(module, "NOT_READY", NOT_READY) < 0 ||
                   PyModule_AddIntConstant(module, "TRAILER_WORDS", TRAILER_WORDS) < 0))
        Py_CLEAR(module);
    return module;
}
