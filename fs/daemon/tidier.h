/* The thread that has idle sessions give their memory back. It sleeps once they all have. */
#pragma once

/* Returns 0 or an errno. */
int tidier_start(void);
