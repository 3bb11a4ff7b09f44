/* Writes the screen line by line. What does not fit is cut off, never wrapped. */
#pragma once

enum ink {
	INK_PLAIN,
	INK_TITLE,
	INK_HEADING,
	INK_ALARM,
	INK_DEVICE,
	INK_MPI,
	INK_COUNT
};

struct pen {
	int row, column;
};

/* Call it once ncurses has started. */
void inks_prepare(void);

/* The text is UTF-8. What the terminal cannot show becomes '?'. */
void pen_write(struct pen *pen, enum ink ink, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void pen_repeat(struct pen *pen, enum ink ink, char character, int count);

/* Fills the rest of the line, and goes to the next. */
void pen_end_line(struct pen *pen, enum ink ink);
