/* A program with an interpreter inside it. It runs a script as `python` would. */
extern char PyCode_Type[400], PyType_Type[400];
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	/* For these, the linker makes copies in the program of a library's variables. */
	char *volatile types[] = {PyCode_Type, PyType_Type};

	return types[0] == types[1] ? 1 : Py_BytesMain(argc, argv);
}
