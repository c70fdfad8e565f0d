/* The warm paths of the runtime: launching a kernel that is loaded, and taking memory from a pool.

   Nothing here decides what is an error. Whatever is unusual is a miss, and goes to manycore.runtime, which holds the
   Python halves of these types. All state is guarded by the GIL. */
#ifndef MANYCORE_LAUNCH_H
#define MANYCORE_LAUNCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL manycore_numpy_api
#ifndef MC_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stdbool.h>

#include "entry.h"

/* As in compiler/signature.py. */
#define MAX_EXTENT ((int64_t)1 << 47)
#define MAX_NESTING 32

#define MAX_ITEMS ((int64_t)1 << 62)
#define MAX_LEAVES 512 /* numbers, arrays, constants and tuples among one launch's arguments */
#define MAX_WORDS 4096

/* A queue, whose work is numbered from 1 by tickets. */
typedef struct {
    PyObject_HEAD
    PyObject *queue, *device;
    PyObject *home;   /* the workspace whose plans it runs */
    PyObject *bins;   /* of that workspace's pool: size -> list of blocks */
    PyObject *waited; /* another stream -> the last of its tickets that this stream comes after */
    PyObject *held;   /* a deque of (ticket, what must outlive it) */
    long long issued, completed;
    long long stream; /* its handle for DLPack, with 1 for the null stream; or 0 */
    char immediate, takes_host;
    char runs_on_host; /* it takes host arrays and is no interpreter, so NumPy may do its work */
    char attention; /* it has reports or errors, which Python must see before the next launch */
    unsigned long long authors; /* a bit for each thread that has queued work since its last wait */
    uint64_t thread;
    void *handle; /* the queue's entry_handle for that thread */
    unsigned long long probe; /* the queue's mc_probe, or 0 */
    char is_shared;           /* another library has its handle, and could capture it */
    PyObject *guest;          /* NULL, or a function that gives the current stream of a library that shares memory */
} StreamState;

/* Work on the addresses from `low` up to `high`. */
typedef struct {
    StreamState *state;
    int64_t ticket, low, high;
    bool writes;
} Use;

/* An allocation, with the work that may still be using it. The uses outlive the arrays, and order the next
   array's work. */
typedef struct {
    PyObject_HEAD
    PyObject *device, *memory;
    PyObject *bin; /* the list that takes it when its last array is gone, or None */
    long long address;
    long long lent_low, lent_high; /* in the block of foreign memory: where ours may come back as another library's */
    Py_ssize_t arrays;
    Py_ssize_t exposed; /* the number of views that the host has of it */
    unsigned long long authors; /* a bit for each thread whose queued work went into its contents, however indirectly */
    PyObject *watch;       /* what gradients know of its contents, until its last array is gone. NULL if nothing */
    unsigned long tracker; /* with a watch: the only thread that may use it unseen, or 0 for any */
    char is_kept;          /* with a watch: whether something must be saved before a write */
    char closed, has_pointers;
    char is_plain; /* it is neither pinned nor unified */
    Py_ssize_t use_count;
    Use *uses;
} Block;

typedef struct {
    PyObject_HEAD
    Block *block;
    PyArray_Descr *dtype;
    PyObject *keeper; /* keeps another library's memory alive */
    long long address, low, high;
    char writable;
    char is_scalar; /* it has no axes, and NumPy would have given a scalar */
    int ndim;
    npy_intp *axes; /* the shape, then the strides */
    PyObject *twin; /* NULL until `twin_of` makes it */
} View;

typedef struct {
    Block *block; /* NULL for a host array */
    int64_t low, high;
    bool writable;
    int ndim;
    int width;           /* of an element, in the unit of the strides */
    const int64_t *axes; /* among the words: the shape, then the strides */
    PyObject *value;     /* as it was passed */
} ArrayLeaf;

/* Arguments as they are read: the words to pass, and a key with objects that together decide their types. */
typedef struct {
    const char *unaligned; /* NULL, or for each array whether to give its strides in bytes regardless */
    int64_t guest_stream;  /* the current one of the library whose device arrays these are, or 0 */
    int word_count, key_count, object_count, array_count;
    int64_t words[MAX_WORDS];
    uint32_t key[MAX_LEAVES];
    PyObject *objects[MAX_LEAVES];
    ArrayLeaf arrays[MAX_LEAVES];
} Arguments;

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *function; /* for the calls that take no route */
    PyObject *choose;   /* gives the route for a call's signature, or None */
    PyObject *routes;   /* a list of (signature, route, the objects whose addresses the signature holds) */
    PyObject *dict, *weak_references;
} Shortcut;

extern PyTypeObject StreamStateType, BlockType, ViewType, PlanType, LauncherType, OperatorType, ShortcutType;

/* Shared with Python, which fills them. */
extern PyTypeObject *view_class; /* of every new view */
extern PyObject *selection;     /* a ContextVar of (device or None, {device: stream}, ...) */
extern PyObject *named_devices; /* spec or device -> device; None is for host arrays, Ellipsis for the default */
extern PyObject *default_states; /* device -> stream */
extern PyObject *exchange_apis; /* a class of tensors -> its __dlpack_c_exchange_api__ */
extern PyObject *tensor_dtypes; /* DLPack's code << 8 | bits -> dtype */
extern PyObject *guest_blocks;  /* DLPack's device type << 32 | number -> that device's block of foreign memory */
extern PyObject *profiles;      /* a list; launches are timed while it has any */
extern PyObject *recorders;     /* for each thread that is capturing or taking a gradient, what takes its commands */
extern PyObject *in_flight;     /* a list of blocks that the host can see, and that may have pending work */
extern PyObject *thread_bits;   /* for each thread that has queued work, its bit among authors */
extern PyObject *submissions;   /* a set with a number for each launch that a queue is being handed */
extern PyObject *named_classes; /* a set of those whose objects stand for themselves in a shortcut's signature */

/* streams.c */
StreamState *find_state(PyObject *device, PyObject *fallback);
PyObject *current_state(PyObject *module, PyObject *device);
StreamState *choose_state(PyObject *stream, PyObject *device);
bool is_ready(const ArrayLeaf *array, const StreamState *state, bool writes);
PyObject *ready_state(PyObject *module, PyObject *const *args, Py_ssize_t count);
int note_work(StreamState *state, const ArrayLeaf *arrays, Py_ssize_t count, const char *written);
PyObject *thread_recorder(void);
bool is_recording(void);
/* Whether what takes the commands must be told of new arrays. Only a watcher may say no. */
bool are_allocations_seen(void);
PyObject *captured_stream(PyObject *module, PyObject *unused);
void *captured_guest(const StreamState *state);

static inline bool is_captured(const StreamState *state) {
    mc_probe *probe = (mc_probe *)(uintptr_t)state->probe;
    return state->is_shared && probe && probe->is_captured(probe, (void *)(intptr_t)state->stream);
}

/* Whether work may go ahead on the stream unseen by Python: no error is due, and nothing times or records it. */
static inline bool is_undisturbed(const StreamState *state) {
    return !state->attention && !PyList_GET_SIZE(profiles) && !(PyDict_GET_SIZE(recorders) && is_recording()) &&
           !is_captured(state) && !(state->guest && captured_guest(state));
}

/* shortcuts.c */
PyObject *take_shortcut(Shortcut *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
PyObject *forget_routes(PyObject *module, PyObject *unused);

/* traces.c */
PyObject *describe_call(PyObject *module, PyObject *values);

/* repeat.c */
PyObject *pack_steps(PyObject *module, PyObject *steps);
PyObject *repeat(PyObject *module, PyObject *args);

/* views.c */
void find_span(int64_t address, int ndim, const npy_intp *shape, const npy_intp *strides, int64_t itemsize,
               int64_t *low, int64_t *high);
PyObject *span(PyObject *module, PyObject *args);
bool dense(int ndim, const npy_intp *shape, const npy_intp *strides, uint64_t step);
PyObject *is_dense(PyObject *module, PyObject *args);
bool is_plain_number(const PyArray_Descr *dtype);
PyObject *twin_of(View *view);
PyObject *view_like(const View *view, PyArrayObject *part);
PyObject *set_view_class(PyObject *module, PyObject *type);
PyObject *make_view(Block *block, PyArray_Descr *dtype, int64_t address, int ndim, const npy_intp *shape,
                    const npy_intp *strides, bool writable, PyObject *keeper);
PyObject *make_host_view(PyArray_Descr *dtype, int64_t address, int ndim, const npy_intp *shape,
                         const npy_intp *strides, bool writable, PyObject *owner);
PyObject *take_array(StreamState *state, PyArray_Descr *dtype, int ndim, const npy_intp *shape);
PyObject *pooled_array(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *host_array(PyObject *module, PyObject *args);
PyObject *may_overlap_itself(PyObject *module, PyObject *array);
bool may_repeat(int ndim, const int64_t *shape, const int64_t *strides, uint64_t itemsize);
PyObject *host_address(PyObject *module, PyObject *array);
PyObject *size_class(PyObject *module, PyObject *size);

/* arguments.c */
enum { CONSTANT_KEY, TUPLE_KEY, WEAK_KEY, SCALAR_KEY, DENSE_KEY, STRIDED_KEY, BYTES_KEY };
#define TENSOR_KEY (1u << 31) /* a flag, in the key of an operator's call */

static inline uint32_t key_code(int kind, int type_number, int ndim) {
    return (uint32_t)kind | (uint32_t)ndim << 4 | (uint32_t)type_number << 12;
}

/* For one more value. */
static inline bool has_room(const Arguments *arguments) {
    return arguments->key_count < MAX_LEAVES && arguments->array_count < MAX_LEAVES &&
           arguments->word_count < MAX_WORDS - 2 * NPY_MAXDIMS;
}

/* Without pointers, addresses are offsets, and mean something only within one block. */
static inline const void *address_space(const ArrayLeaf *leaf) {
    return leaf->block && !leaf->block->has_pointers ? leaf->block : NULL;
}

void start_arguments(Arguments *arguments);
bool read_value(Arguments *arguments, PyObject *value, bool is_constant, int depth);
bool read_arguments(Arguments *arguments, PyObject *const *values, Py_ssize_t count, const char *is_constant);
bool read_array(Arguments *arguments, uint32_t *key, PyObject *value, Block *block, const PyArray_Descr *dtype,
                int64_t address, int ndim, const npy_intp *shape, const npy_intp *strides, bool writable);
bool are_disjoint(const Arguments *arguments, const char *written);
/* What a weak reference refers to, or NULL if that is gone. Any other object stands for itself. Borrowed. */
static inline PyObject *strong(PyObject *held) {
    if (!PyWeakref_CheckRefExact(held)) return held;
    PyObject *referent = ((PyWeakReference *)held)->wr_object;
    return referent != Py_None && Py_REFCNT(referent) > 0 ? referent : NULL;
}

bool same_value(PyObject *a, PyObject *b);
PyObject *pack_key(const Arguments *arguments);
PyObject *key_of(PyObject *module, PyObject *args);

/* plan.c */
PyObject *follow_path(PyObject *module, PyObject *args);

/* objects.c */
extern PyTypeObject *constant_class; /* a tuple whose item is a constant */
PyObject *set_packed_classes(PyObject *module, PyObject *args);
PyObject *pack_objects(PyObject *const *values, PyObject *reads);

/* Reading an attribute may run Python code, where Ctrl-C may strike. It is raised again at the next chance. */
static inline void forget_error(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    PyErr_Clear();
}

/* stacks.c */
PyObject *stacks(PyObject *module, PyObject *args);

/* dlpack.c */
bool read_tensor(Arguments *arguments, uint32_t *key, PyObject *value, PyObject *api_capsule);
PyObject *import_tensor(PyObject *module, PyObject *capsule);
PyObject *export_tensor(PyObject *module, PyObject *args);

/* pytorch.c */
PyObject *set_pytorch(PyObject *module, PyObject *args);
PyObject *tensor_behind(PyObject *array);
PyObject *find_tensor(PyObject *module, PyObject *array);
bool tensors_allow(const Arguments *arguments, const char *written);
bool bump_versions(const Arguments *arguments, const char *written);

#endif
