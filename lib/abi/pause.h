/* How a rank's MPI_Pcontrol reaches the daemon, and what it leaves in the store. */
#pragma once

/* The value of a WIRE_START or a WIRE_STOP. */
enum wire_scope {
	SCOPE_SESSION,
	SCOPE_PROCESS,
};

/* The names of its `control` events. The rank follows. */
#define CONTROL_PAUSE "pause rank "
#define CONTROL_RESUME "resume rank "
