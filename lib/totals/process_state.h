#pragma once

/* Stored on disk: append, never reorder. */
enum process_state {
	STATE_RUNNING,
	STATE_EXITED,
	STATE_DIED,
	STATE_DETACHED,
	PROCESS_STATE_COUNT
};
