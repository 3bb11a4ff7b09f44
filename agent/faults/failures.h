/* `fail`. */
#pragma once

#include <stdbool.h>

/* Failures of a rank that is going to use MPI count from MPI_Init. */
void faults_expect_mpi(void);
void faults_mpi_starts(void);
void faults_mpi_started(void);

/* Whether a rule, due or not, will make this rank fall silent. */
bool faults_will_fall_silent(void);

/*
 * Carries out the failures that are due: it may kill the process, or block until `heal`.
 * True if the rank is to fall silent.
 */
bool faults_checkpoint(void);

/* The rank has stopped taking part, and no `heal` brings it back. */
void faults_fall_silent(void);

/* As faults_checkpoint. A silent rank that has no MPI to finalize exits here. */
void failures_before_launch(void);
