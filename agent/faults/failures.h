/* `fail`. The rest of its interface is in faults.h. */
#pragma once

/* As faults_checkpoint. A silent rank that has no MPI to finalize exits here. */
void failures_before_launch(void);
