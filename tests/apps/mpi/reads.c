/* On one rank. It reads past the end of a file in each way, and says what each status tells. */
#include "tests/apps/mpi/support.h"

static char bytes[1000];

static void tell(const char *call, const MPI_Status *status)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	SAY("MPI_File_%s %d", call, count);
}

int main(void)
{
	MPI_Request request;
	MPI_Status status;
	MPI_File file;

	MPI_Init(NULL, NULL);
	MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
	MPI_File_write_at(file, 0, bytes, 100, MPI_BYTE, &status);
	tell("write_at", &status);
	MPI_File_read_at(file, 10, bytes, sizeof(bytes), MPI_BYTE, &status);
	tell("read_at", &status);
	MPI_File_iread_at(file, 20, bytes, sizeof(bytes), MPI_BYTE, &request);
	MPI_Wait(&request, &status);
	tell("iread_at", &status);
	MPI_File_read_at_all_begin(file, 30, bytes, sizeof(bytes), MPI_BYTE);
	MPI_File_read_at_all_end(file, bytes, &status);
	tell("read_at_all_begin", &status);
	MPI_File_close(&file);
	MPI_Finalize();
	return 0;
}
