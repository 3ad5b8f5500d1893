// The stub's `torch._C`. It has `add`, and the hooks that turn callgrind's counting on and off.
#include <Python.h>

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_TOGGLE_COLLECT
#define CALLGRIND_DUMP_STATS
#endif

// As in torch, a call enters native code before it reaches a subclass's hook.
static PyObject *add(PyObject *self, PyObject *operands) {
    PyObject *a, *b;
    return PyArg_ParseTuple(operands, "OO", &a, &b) ? PyNumber_Add(a, b) : NULL;
}

static PyObject *supported(PyObject *self, PyObject *unused) { Py_RETURN_TRUE; }

static PyObject *toggle(PyObject *self, PyObject *unused) {
    CALLGRIND_TOGGLE_COLLECT;
    Py_RETURN_NONE;
}

static PyObject *toggle_and_dump(PyObject *self, PyObject *unused) {
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"add", add, METH_VARARGS},
    {"_valgrind_supported_platform", supported, METH_NOARGS},
    {"_valgrind_toggle", toggle, METH_NOARGS},
    {"_valgrind_toggle_and_dump_stats", toggle_and_dump, METH_NOARGS},
    {0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_C", .m_methods = functions};

PyMODINIT_FUNC PyInit__C(void) { return PyModuleDef_Init(&module); }
