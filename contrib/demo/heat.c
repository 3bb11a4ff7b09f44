/*
 * Heat flow on a square plate, with OpenCL and MPI. Each rank has a strip of rows.
 *
 *	mpirun -n 4 heat [STOP-FILE [SLOW-FILE]]
 *
 * The plate starts as a product of sines, which each step shrinks by a known factor, so every
 * round checks its own answer. It does one round, or goes on until STOP-FILE exists. While
 * SLOW-FILE exists, one rank's kernel does its work many times over.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gputrace.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SIDE 256	 /* cells, inside a border that stays at 0 */
#define PITCH (SIDE + 2) /* a row with its border */
#define WAVES_X 5
#define WAVES_Y 3
#define STEPS 100
#define SLOW_RANK 1
#define SLOW_REPEATS 1500
#define TOLERANCE 1e-4

static const char *source =
	"float wave(int x, int y) {\n"
	"	return sinpi(WAVES_X * x / (PITCH - 1.0f)) * sinpi(WAVES_Y * y / (PITCH - 1.0f));\n"
	"}\n"
	"kernel void seed(global float *cells, int first_row) {\n"
	"	int x = get_global_id(0) + 1, y = get_global_id(1) + 1;\n"
	"	cells[y * PITCH + x] = wave(x, first_row + y);\n"
	"}\n"
	"kernel void relax(global const volatile float *old, global float *cells, int repeats) {\n"
	"	int i = (get_global_id(1) + 1) * PITCH + get_global_id(0) + 1;\n"
	"	while (repeats--)\n"
	"		cells[i] = (old[i - 1] + old[i + 1] + old[i - PITCH] + old[i + PITCH]) / 4;\n"
	"}\n"
	"kernel void compare(global const float *cells, int first_row, float scale,\n"
	"		    global float *errors) {\n"
	"	int y = get_global_id(0) + 1;\n"
	"	float worst = 0;\n"
	"	for (int x = 1; x < PITCH - 1; x++) {\n"
	"		float error = fabs(cells[y * PITCH + x] - scale * wave(x, first_row + y));\n"
	"		worst = isnan(error) ? INFINITY : fmax(worst, error);\n"
	"	}\n"
	"	errors[y - 1] = worst;\n"
	"}\n";

struct strip {
	int first_row, rows;
	int above, below;      /* ranks, or MPI_PROC_NULL */
	const char *slow_file; /* or NULL */
	cl_command_queue queue;
	cl_kernel seed, relax, compare;
	cl_mem cells[2], errors;
};

static void check(cl_int status, const char *what)
{
	if (status == CL_SUCCESS)
		return;
	fprintf(stderr, "heat: OpenCL error %d in %s\n", status, what);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}
#define CHECK(call) check(call, #call)
#define SET_ARGUMENT(kernel, position, value) \
	CHECK(clSetKernelArg(kernel, position, sizeof(value), &(value)))

/* A failure to make an object shows at its first use. */
static void open_device(struct strip *strip, int rank)
{
	static float zeros[PITCH * PITCH];
	const size_t bytes = (size_t)(strip->rows + 2) * PITCH * sizeof(float);
	cl_device_id devices[16];
	cl_platform_id platform;
	cl_uint count;
	char options[64];

	CHECK(clGetPlatformIDs(1, &platform, NULL));
	CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 16, devices, &count));

	cl_device_id device = devices[(cl_uint)rank % (count < 16 ? count : 16)];
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);

	snprintf(options, sizeof(options), "-DPITCH=%d -DWAVES_X=%d -DWAVES_Y=%d", PITCH, WAVES_X,
		 WAVES_Y);
	CHECK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
	strip->queue = clCreateCommandQueue(context, device, 0, NULL);
	strip->seed = clCreateKernel(program, "seed", NULL);
	strip->relax = clCreateKernel(program, "relax", NULL);
	strip->compare = clCreateKernel(program, "compare", NULL);
	for (int i = 0; i < 2; i++)
		strip->cells[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, zeros, NULL);
	strip->errors = clCreateBuffer(context, 0, SIDE * sizeof(float), NULL, NULL);
}

static void run_on_cells(const struct strip *strip, cl_kernel kernel)
{
	const size_t cells[] = {SIDE, (size_t)strip->rows};

	CHECK(clEnqueueNDRangeKernel(strip->queue, kernel, 2, NULL, cells, NULL, 0, NULL, NULL));
}

/* Sends one row to a neighbour, and takes another from the neighbour on the other side. */
static void shift_row(const struct strip *strip, cl_mem cells, int sent, int to, int taken,
		      int from)
{
	float out[PITCH] = {0}, in[PITCH];

	if (to != MPI_PROC_NULL)
		CHECK(clEnqueueReadBuffer(strip->queue, cells, CL_TRUE, (size_t)sent * sizeof(out),
					  sizeof(out), out, 0, NULL, NULL));
	MPI_Sendrecv(out, PITCH, MPI_FLOAT, to, 0, in, PITCH, MPI_FLOAT, from, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
	if (from != MPI_PROC_NULL)
		CHECK(clEnqueueWriteBuffer(strip->queue, cells, CL_TRUE, (size_t)taken * sizeof(in),
					   sizeof(in), in, 0, NULL, NULL));
}

static void step(const struct strip *strip, cl_mem old, cl_mem cells)
{
	const int repeats = strip->slow_file && !access(strip->slow_file, F_OK) ? SLOW_REPEATS : 1;

	gputrace_range_push("exchange");
	shift_row(strip, old, 1, strip->above, strip->rows + 1, strip->below);
	shift_row(strip, old, strip->rows, strip->below, 0, strip->above);
	gputrace_range_pop();
	SET_ARGUMENT(strip->relax, 0, old);
	SET_ARGUMENT(strip->relax, 1, cells);
	SET_ARGUMENT(strip->relax, 2, repeats);
	run_on_cells(strip, strip->relax);
}

/* The furthest that any cell of the plate is from the exact answer. */
static float largest_error(const struct strip *strip, cl_mem cells)
{
	const double angle = M_PI / (PITCH - 1);
	const float scale = (float)pow((cos(WAVES_X * angle) + cos(WAVES_Y * angle)) / 2, STEPS);
	const size_t rows = (size_t)strip->rows;
	float errors[SIDE], worst = 0;

	SET_ARGUMENT(strip->compare, 0, cells);
	SET_ARGUMENT(strip->compare, 1, strip->first_row);
	SET_ARGUMENT(strip->compare, 2, scale);
	SET_ARGUMENT(strip->compare, 3, strip->errors);
	CHECK(clEnqueueNDRangeKernel(strip->queue, strip->compare, 1, NULL, &rows, NULL, 0, NULL,
				     NULL));
	CHECK(clEnqueueReadBuffer(strip->queue, strip->errors, CL_TRUE, 0, rows * sizeof(*errors),
				  errors, 0, NULL, NULL));
	for (size_t i = 0; i < rows; i++)
		worst = fmaxf(worst, errors[i]);
	MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
	return worst;
}

static float solve(const struct strip *strip)
{
	SET_ARGUMENT(strip->seed, 0, strip->cells[0]);
	SET_ARGUMENT(strip->seed, 1, strip->first_row);
	run_on_cells(strip, strip->seed);
	for (int i = 0; i < STEPS; i++)
		step(strip, strip->cells[i % 2], strip->cells[(i + 1) % 2]);
	return largest_error(strip, strip->cells[STEPS % 2]);
}

static bool should_stop(const char *stop_file)
{
	int stops = !stop_file || !access(stop_file, F_OK);

	MPI_Bcast(&stops, 1, MPI_INT, 0, MPI_COMM_WORLD);
	return stops;
}

int main(int argc, char **argv)
{
	int rank, size, rounds = 0;
	float error;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (size > SIDE) {
		fprintf(stderr, "heat: the plate has only %d rows to share\n", SIDE);
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	}

	struct strip strip = {
		.first_row = SIDE * rank / size,
		.rows = SIDE * (rank + 1) / size - SIDE * rank / size,
		.above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
		.below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL,
		.slow_file = rank == SLOW_RANK && argc > 2 ? argv[2] : NULL,
	};

	open_device(&strip, rank);
	do {
		error = solve(&strip);
		rounds++;
	} while (error < TOLERANCE && !should_stop(argv[1]));
	if (rank == 0)
		printf("heat: %s after %d rounds of %d steps (largest error %.1e)\n",
		       error < TOLERANCE ? "correct" : "WRONG", rounds, STEPS, error);
	MPI_Finalize();
	return error < TOLERANCE ? EXIT_SUCCESS : EXIT_FAILURE;
}
