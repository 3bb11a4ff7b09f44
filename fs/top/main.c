/* The program behind `gputrace top`, which checks the arguments and runs it. */
#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "fs/top/pen.h"
#include "fs/top/screen.h"
#include "lib/abi/clock.h"
#include "lib/text/units.h"

#define LONGEST_WAIT_MS 60000

static bool terminal_is_gone(void)
{
	struct pollfd input = {.fd = STDIN_FILENO};

	return poll(&input, 1, 0) > 0;
}

/* Returns false to quit. A resize is a key too, and needs only the next drawing. */
static bool obey(int key, struct choices *choices)
{
	if (key == 't')
		choices->shows_totals = !choices->shows_totals;
	else if (key == KEY_DOWN || key == KEY_NPAGE)
		choices->first_rank_row += key == KEY_DOWN ? 1 : LINES / 3;
	else if (key == KEY_UP || key == KEY_PPAGE)
		choices->first_rank_row -= key == KEY_UP ? 1 : LINES / 3;
	return key != 'q' && key != 'Q' && !terminal_is_gone();
}

static void show(struct watch *watch, int64_t interval_ns)
{
	struct choices choices = {0};
	int64_t next_look_ns = 0;

	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	inks_prepare();
	do {
		if (monotonic_ns() >= next_look_ns) {
			watch_look(watch);
			next_look_ns = monotonic_ns() + interval_ns;
		}
		screen_draw(watch, &choices);

		const int64_t wait_ms = (next_look_ns - monotonic_ns()) / NS_PER_MS + 1;

		timeout(wait_ms < 0		    ? 0
			: wait_ms > LONGEST_WAIT_MS ? LONGEST_WAIT_MS
						    : (int)wait_ms);
	} while (obey(getch(), &choices));
}

int main(int argc, char **argv)
{
	static struct watch watch;
	int64_t interval_ns;

	if (argc == 2 && !strcmp(argv[1], "--version")) {
		puts("gputrace-top " GPUTRACE_VERSION);
		return 0;
	}
	if (argc != 4 || daemon_place_find(&watch.place, argv[1], false) ||
	    parse_duration(argv[3], &interval_ns, &watch.trouble)) {
		const bool was_asked = argc == 2 && !strcmp(argv[1], "--help");

		fputs("usage: gputrace-top ROOT SESSION INTERVAL\nRun it as: gputrace top\n",
		      was_asked ? stdout : stderr);
		return was_asked ? 0 : 2;
	}
	watch.session = argv[2];
	buffer_text(&watch.status); /* it is drawn even if the first look fails */
	setlocale(LC_CTYPE, "");

	SCREEN *terminal = newterm(NULL, stdout, stdin);

	if (!terminal) {
		fputs("gputrace: this machine does not know the terminal that TERM names; "
		      "try TERM=xterm\n",
		      stderr);
		return 1;
	}
	show(&watch, interval_ns);
	endwin();
	delscreen(terminal);
	watch_free(&watch);
	return 0;
}
