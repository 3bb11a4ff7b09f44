/*
 * What the head of a Slurm job says to the stewards, one on each node, and what they answer. An
 * order is a line on srun's stdin. An answer is a line `steward NODE ANSWER[ TEXT]` on its stdout.
 *
 * Slurm ends a job with SIGTERM for each task, and kills the batch script's children as soon as the
 * script has died of that. A steward is a task, so it has until the SIGKILL.
 */
#pragma once

#define STEWARD_VERB "steward"

/* Its first argument. The second is a word of lib/client/remote.h. */
#define DUTY_SERVE "serve"   /* take orders; the word has the folder of results */
#define DUTY_REMOVE "remove" /* the session, and end */
#define DUTY_FIND "find"     /* the session that the job was launched with, and end */
/* Then: its name, 1 if it has a head, a word for its place, and one with its setup. */
#define FOUND_MARK STEWARD_VERB " found "

#define ORDER_KEEP "keep"     /* SESSION: save it if the head goes */
#define ORDER_OWN "own"	      /* SESSION: the same, and then remove it */
#define ORDER_ATTACH "attach" /* SESSION: add the job's ranks to it; remove it at the end */
#define ORDER_AWAIT "await"   /* STEP: answer once that step's other `run`s have ended */
#define ORDER_SAVE "save"
#define ORDER_REMOVE "remove"
#define ORDER_REMOVE_IF_SAVED ORDER_REMOVE " saved" /* a node that was given up may yet obey */
#define ORDER_LEAVE "leave"
#define ORDER_STAY "stay" /* the head is alive; it has no answer */

/* The first of these two also comes unasked at the start, with the host's name. */
#define ANSWER_DONE "done"
#define ANSWER_FAILED "failed"
#define ANSWER_BUSY "busy"
#define ANSWER_GONE "gone"
