/* The report while it is written, and the only ways in which a program's text gets into it. */
#pragma once

#include "lib/export/writer.h"
#include "lib/text/lines.h"
#include "lib/views/views.h"

/*
 * The most bytes that each part takes, give or take its last row. With twelve tables, three texts
 * and all else at its limit they come to 4.5 MB, so no job can push the file past 5 MB.
 */
#define TABLE_BYTES 80000
#define TEXT_BYTES 60000
#define GRID_BYTES 900000
#define MOST_EXACT_SPANS 70000 /* of up to 14 bytes */
#define LABELS_BYTES 150000
#define MOST_HOPS 12000 /* of up to 18 bytes */
#define FLAME_BYTES 300000
#define MOST_MATRIX_SIDE 128 /* squared, of up to 30 bytes */

/* Names are cut to this many characters. */
#define NAME_CHARACTERS 240

struct sheet {
	struct exporting *exporting;
	const struct analysed *analysed;
	struct summary *counted; /* the window's own totals; NULL if the briefing's files hold */
	struct buffer menu;	 /* a link for each section */
	struct buffer body;
	struct buffer data; /* for the scripts: members of a JSON object, each after a comma */
};

/* A file from the briefing, or "". */
const char *sheet_file(const struct sheet *sheet, const char *name);

/* Appends a table of the window's totals, as the file of that name has it. */
void sheet_table(const struct sheet *sheet, const char *name,
		 void (*render)(const struct view *view, struct buffer *out), struct buffer *out);

/* The texts are ours, and go in as they are. The caller closes the element with END_SECTION. */
void begin_section(struct sheet *sheet, const char *id, const char *title, const char *lead);
#define END_SECTION "</section>\n"

/* As HTML: `size` bytes that escape_plain has been through; or any name. */
void put_html_escaped(struct buffer *out, const char *text, size_t size);
void put_html_name(struct buffer *out, const char *name);

/* The same as JSON strings, which cannot end their script element. */
void put_json_escaped(struct buffer *out, const char *text, size_t size);
void put_json_name(struct buffer *out, const char *name);

/* How many of its `size` bytes the first `most` characters of a text take. */
size_t size_of_characters(const char *text, size_t size, size_t most);

/* Before an item of a JSON array or object: a comma, unless it is the first. */
void put_json_comma(struct buffer *out);
