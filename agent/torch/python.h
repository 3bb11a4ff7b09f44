/*
 * The program's own Python, through its stable C interface. On the program's threads no Python code
 * may run: torch.compile would take it for the program's, and try to compile it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "agent/core/agent.h"

typedef struct python_object python_object;

/* clang-format off */
#define PYTHON_FUNCTIONS(X) \
	X(int, Py_IsInitialized, (void)) \
	X(int, PyGILState_Ensure, (void)) \
	X(void, PyGILState_Release, (int)) \
	X(void, PyErr_Fetch, (python_object **, python_object **, python_object **)) \
	X(void, PyErr_Restore, (python_object *, python_object *, python_object *)) \
	X(void, PyErr_GetExcInfo, (python_object **, python_object **, python_object **)) \
	X(void, PyErr_Clear, (void)) \
	X(void, Py_DecRef, (python_object *)) \
	X(python_object *, Py_BuildValue, (const char *, ...)) \
	X(python_object *, PySys_GetObject, (const char *)) \
	X(int, PySys_SetObject, (const char *, python_object *)) \
	X(python_object *, PyObject_Call, (python_object *, python_object *, python_object *)) \
	X(python_object *, PyObject_GetAttrString, (python_object *, const char *)) \
	X(python_object *, PyObject_CallFunctionObjArgs, (python_object *, ...)) \
	X(python_object *, PyObject_Str, (python_object *)) \
	X(python_object *, PyCFunction_NewEx, (const void *, void *, void *)) \
	X(python_object *, PyDict_GetItemString, (python_object *, const char *)) \
	X(python_object *, PyDict_Items, (python_object *)) \
	X(int, PyDict_Next, (python_object *, ssize_t *, python_object **, python_object **)) \
	X(ssize_t, PyDict_Size, (python_object *)) \
	X(ssize_t, PyList_Size, (python_object *)) \
	X(python_object *, PyList_GetItem, (python_object *, ssize_t)) \
	X(int, PyList_Append, (python_object *, python_object *)) \
	X(python_object *, PyTuple_GetItem, (python_object *, ssize_t)) \
	X(long, PyLong_AsLong, (python_object *)) \
	X(const char *, PyUnicode_AsUTF8AndSize, (python_object *, ssize_t *))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define PYTHON_MEMBER(result, name, parameters) result(*name) parameters;
/* Valid once python_enter has succeeded. */
extern AGENT_LOCAL struct python_functions {
	PYTHON_FUNCTIONS(PYTHON_MEMBER)
} python;

struct python_visit {
	int lock_state, saved_errno;
	python_object *error[3];
};

/*
 * Takes the interpreter's lock, so hold none of the agent's. False if no Python runs. The functions
 * below need it, take NULL for an object that is missing, and leave no error set.
 */
bool python_enter(struct python_visit *visit);
void python_leave(struct python_visit *visit);

/* A reference that is given up when its block ends. */
#define OWNED __attribute__((cleanup(python_drop)))
void python_drop(python_object **object);

/* These lend their results. A module is found only if it has been imported. */
python_object *python_module(const char *name);
python_object *python_global(const char *module, const char *name);

python_object *python_attribute(python_object *object, const char *name);
python_object *python_call(python_object *object, const char *method, python_object *argument);

/* Empty, and -1, for what is of another type. The text lasts as long as the object. */
const char *python_text(python_object *object);
long python_number(python_object *object);

/* How a function takes its arguments: METH_VARARGS and METH_KEYWORDS. */
#define PYTHON_TUPLE 1
#define PYTHON_KEYWORDS 2

/* As PyMethodDef, of a function that takes a tuple of arguments. */
struct python_method {
	const char *name;
	python_object *(*function)(python_object *self, python_object *arguments);
	int flags;
	const char *help;
};
#define PYTHON_METHOD(name, function)                  \
	{                                              \
		(name), (function), PYTHON_TUPLE, NULL \
	}

python_object *python_none(void);
