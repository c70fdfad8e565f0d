#define MC_IMPORTS_NUMPY
#include "launch.h"

PyObject *selection, *named_devices, *default_states, *profiles, *in_flight, *thread_bits, *submissions;
PyObject *recorders, *exchange_apis, *tensor_dtypes, *guest_blocks, *named_classes;

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "manycore._native.launch",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){
        {"pooled_array", (PyCFunction)(void (*)(void))pooled_array, METH_FASTCALL, NULL},
        {"ready_state", (PyCFunction)(void (*)(void))ready_state, METH_FASTCALL, NULL},
        {"set_view_class", set_view_class, METH_O, NULL},
        {"set_packed_classes", set_packed_classes, METH_VARARGS, NULL},
        {"span", span, METH_VARARGS, NULL},
        {"is_dense", is_dense, METH_VARARGS, NULL},
        {"host_array", host_array, METH_VARARGS, NULL},
        {"host_address", host_address, METH_O, NULL},
        {"may_overlap_itself", may_overlap_itself, METH_O, NULL},
        {"captured_stream", captured_stream, METH_NOARGS, NULL},
        {"current_state", current_state, METH_O, NULL},
        {"follow_path", follow_path, METH_VARARGS, NULL},
        {"size_class", size_class, METH_O, NULL},
        {"pack_steps", pack_steps, METH_O, NULL},
        {"repeat", repeat, METH_VARARGS, NULL},
        {"describe_call", describe_call, METH_O, NULL},
        {"key_of", key_of, METH_VARARGS, NULL},
        {"import_tensor", import_tensor, METH_O, NULL},
        {"export_tensor", export_tensor, METH_VARARGS, NULL},
        {"set_pytorch", set_pytorch, METH_VARARGS, NULL},
        {"tensor_behind", find_tensor, METH_O, NULL},
        {"forget_routes", forget_routes, METH_NOARGS, NULL},
        {"stacks", stacks, METH_VARARGS, NULL},
        {NULL},
    },
};

PyMODINIT_FUNC PyInit_launch(void) {
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    if (PyModule_AddType(module, &StreamStateType) < 0 || PyModule_AddType(module, &BlockType) < 0 ||
        PyModule_AddType(module, &ViewType) < 0 || PyModule_AddType(module, &PlanType) < 0 ||
        PyModule_AddType(module, &LauncherType) < 0 || PyModule_AddType(module, &OperatorType) < 0 ||
        PyModule_AddType(module, &ShortcutType) < 0 ||
        PyModule_AddObjectRef(module, "named_classes", named_classes = PySet_New(NULL)) < 0 ||
        PyModule_AddIntMacro(module, MAX_LEAVES) < 0 || PyModule_AddIntMacro(module, MAX_WORDS) < 0 ||
        PyModule_AddObjectRef(module, "selection", selection = PyContextVar_New("manycore.selection", NULL)) < 0 ||
        PyModule_AddObjectRef(module, "named_devices", named_devices = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "default_states", default_states = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "exchange_apis", exchange_apis = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "tensor_dtypes", tensor_dtypes = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "guest_blocks", guest_blocks = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "thread_bits", thread_bits = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "submissions", submissions = PySet_New(NULL)) < 0 ||
        PyModule_AddObjectRef(module, "recorders", recorders = PyDict_New()) < 0 ||
        PyModule_AddObjectRef(module, "profiles", profiles = PyList_New(0)) < 0 ||
        PyModule_AddObjectRef(module, "in_flight", in_flight = PyList_New(0)) < 0)
        Py_CLEAR(module);
    return module;
}
