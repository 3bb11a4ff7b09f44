#include "fs/top/pen.h"

#include <curses.h>
#include <wchar.h>

#include "lib/base/buffer.h"

static const struct {
	attr_t attributes;
	short colour;
} inks[INK_COUNT] = {
	[INK_PLAIN] = {A_NORMAL, -1},		[INK_TITLE] = {A_BOLD, -1},
	[INK_HEADING] = {A_REVERSE, -1},	[INK_ALARM] = {A_BOLD, COLOR_RED},
	[INK_DEVICE] = {A_NORMAL, COLOR_GREEN}, [INK_MPI] = {A_NORMAL, COLOR_BLUE},
};

void inks_prepare(void)
{
	if (!has_colors() || start_color() == ERR || use_default_colors() == ERR)
		return;
	for (int ink = INK_PLAIN + 1; ink < INK_COUNT; ink++)
		init_pair((short)ink, inks[ink].colour, -1);
}

static void put_character(struct pen *pen, enum ink ink, wchar_t character)
{
	const wchar_t shown = wcwidth(character) < 0 ? L'?' : character;
	const int width = wcwidth(shown);

	if (width && pen->row < LINES && pen->column + width <= COLS) {
		attr_set(inks[ink].attributes, (short)ink, NULL);
		mvaddnwstr(pen->row, pen->column, &shown, 1);
	}
	pen->column += width;
}

void pen_write(struct pen *pen, enum ink ink, const char *format, ...)
{
	SCOPED_BUFFER text = {0};
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	for (size_t at = 0, size; at < text.size && pen->column < COLS; at += size) {
		wchar_t character;

		size = mbrtowc(&character, text.data + at, text.size - at, &(mbstate_t){0});
		if (!size || size > text.size - at) {
			character = L'?';
			size = 1;
		}
		put_character(pen, ink, character);
	}
}

void pen_repeat(struct pen *pen, enum ink ink, char character, int count)
{
	while (count-- > 0)
		put_character(pen, ink, character);
}

void pen_end_line(struct pen *pen, enum ink ink)
{
	pen_repeat(pen, ink, ' ', COLS - pen->column);
	*pen = (struct pen){.row = pen->row + 1};
}
