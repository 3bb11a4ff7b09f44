/* What comes by way of a launcher: its command line, hostfiles, and the relays' mail. */
#include <unistd.h>

#include "fs/cli/job/launcher_line.h"
#include "fs/relay/mail.h"
#include "lib/client/remote.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
	add_text_seed("mpirun -H a:2,B,u@c --mca plm rsh -hostfile=f -x A ./a : -n 1 --host d ./b");
	add_text_seed("srun -lN2 -n 4 --exact --export=NONE --time 1 -- ./a");
	add_text_seed("\357\273\277a slots=2 # note\r\nb:4\n");
	add_text_seed("1: @gputrace:1+a=}\r\n@gputrace:1.12345678\n");
}

static void check_hosts(const struct hosts *hosts)
{
	for (size_t i = 0; i < hosts->count; i++) {
		const char *name = hosts->names[i];

		REQUIRE(*name && *name != '-' && !name[strspn(name, SHELL_SAFE "@")]);
	}
}

static void read_command_line(const char *text)
{
	SCOPED char *line = must_strdup(text);
	SCOPED char **words = NULL;
	struct mpirun_reach reach = {0};
	struct failure why;
	size_t count = 0;

	/* So that it names no file outside the scratch folder, and `f` is the input itself. */
	for (char *at = line; (at = strchr(at, '/'));)
		*at = '_';
	for (char *rest = line; rest;)
		*ARRAY_PUSH(words, count) = strsep(&rest, " ");
	REQUIRE(srun_program_index(words, (int)count) < (int)count);
	mpirun_read_reach(words, (int)count, &reach, &why);
	check_hosts(&reach.hosts);
	mpirun_reach_free(&reach);
}

static void pass_as_word(const char *text)
{
	SCOPED char *word = remote_word(&(struct daemon_place){0}, text);
	SCOPED_BUFFER arrived = {0};

	REQUIRE(!word[strspn(word, SHELL_SAFE "%+,")]);
	remote_arrive(word, &arrived);
	REQUIRE(!strcmp(buffer_text(&arrived), text));
}

/* First as what a launcher prints, and then as a letter, which must arrive as it was. */
static void pass_as_mail(const struct buffer *bytes)
{
	struct mail noise = {.first_peer = 1, .peer_count = 2}, mail = noise;
	struct letter letter;
	int ends[2];

	buffer_append(&noise.in, bytes->data, bytes->size);
	while (mail_receive(&noise, &letter))
		buffer_free(&letter.body);
	mail_free(&noise);
	REQUIRE(!pipe2(ends, O_NONBLOCK));
	mail.from = ends[0];
	mail.to = ends[1];
	mail_send(&mail, 2, RELAY_ANSWER, bytes->data, bytes->size);
	mail_exchange(&mail, (struct pollfd[2]){{.revents = POLLIN}});
	REQUIRE(mail_receive(&mail, &letter) && letter.peer == 2);
	REQUIRE(letter.body.size == bytes->size &&
		!memcmp(letter.body.data, bytes->data, bytes->size));
	buffer_free(&letter.body);
	mail_free(&mail);
	close(ends[0]);
	close(ends[1]);
}

void fuzz_one(struct reader in)
{
	const int start = open(".", O_PATH);
	SCOPED_BUFFER bytes = {0};

	buffer_append(&bytes, in.at, reader_left(&in));
	REQUIRE(!chdir(scratch_folder()) &&
		!replace_file(AT_FDCWD, "f", buffer_text(&bytes), bytes.size));
	read_command_line(bytes.data);
	read_command_line("mpirun -f f");
	REQUIRE(!fchdir(start) && !close(start));
	pass_as_word(bytes.data);
	pass_as_mail(&bytes);
}
