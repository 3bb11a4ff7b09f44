#include "agent/torch/python.h"

#include <errno.h>
#include <pthread.h>

#include "agent/hook/objects.h"

struct python_functions python;
static bool has_all;

static void find_functions(void)
{
#define FIND(result, name, parameters) &&(python.name = any_export(#name))
	has_all = true PYTHON_FUNCTIONS(FIND);
}

bool python_enter(struct python_visit *visit)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	visit->saved_errno = errno;
	pthread_once(&once, find_functions);
	if (!has_all || !python.Py_IsInitialized())
		return false;
	visit->lock_state = python.PyGILState_Ensure();
	python.PyErr_Fetch(&visit->error[0], &visit->error[1], &visit->error[2]);
	return true;
}

void python_leave(struct python_visit *visit)
{
	python.PyErr_Restore(visit->error[0], visit->error[1], visit->error[2]);
	python.PyGILState_Release(visit->lock_state);
	errno = visit->saved_errno;
}

void python_drop(python_object **object)
{
	if (*object)
		python.Py_DecRef(*object);
}

static python_object *without_error(python_object *result)
{
	if (!result)
		python.PyErr_Clear();
	return result;
}

python_object *python_module(const char *name)
{
	python_object *modules = python.PySys_GetObject("modules");

	return modules ? python.PyDict_GetItemString(modules, name) : NULL;
}

/* By its dictionary, since a module may answer for what it lacks with code of its own. */
python_object *python_global(const char *module, const char *name)
{
	OWNED python_object *globals = python_attribute(python_module(module), "__dict__");

	return globals ? python.PyDict_GetItemString(globals, name) : NULL;
}

python_object *python_attribute(python_object *object, const char *name)
{
	return object ? without_error(python.PyObject_GetAttrString(object, name)) : NULL;
}

python_object *python_call(python_object *object, const char *method, python_object *argument)
{
	OWNED python_object *function = argument ? python_attribute(object, method) : NULL;

	return function ? without_error(
				  python.PyObject_CallFunctionObjArgs(function, argument, NULL))
			: NULL;
}

const char *python_text(python_object *object)
{
	const char *text = object ? python.PyUnicode_AsUTF8AndSize(object, NULL) : NULL;

	if (!text)
		python.PyErr_Clear();
	return text ?: "";
}

long python_number(python_object *object)
{
	const long number = object ? python.PyLong_AsLong(object) : -1;

	if (number == -1)
		python.PyErr_Clear();
	return number;
}

python_object *python_none(void)
{
	return python.Py_BuildValue("");
}
