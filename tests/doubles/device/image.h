/* What the tests' programs give the doubles in place of device code, and what they ask of them. */
#pragma once

#define IMAGE_MAGIC 0x600dc0deU

/* It runs on the queue's thread, with the launch's one argument. Not 0 is a fault. */
typedef int device_code(void *argument);

/* Every kernel of an image runs its code. Those of a real compiler's image do nothing. */
struct device_image {
	unsigned magic;
	device_code *code;
};

__attribute__((visibility("default"))) int double_markers_made(void);
