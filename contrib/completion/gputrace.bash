# Bash completion for gputrace. It asks the command for the verbs, options, sessions and files.
# shellcheck shell=bash

# Offers the lines of its input that begin with the word being typed.
_gputrace_offer() {
	local line
	while IFS= read -r line; do
		[[ $line != "${COMP_WORDS[COMP_CWORD]}"* ]] || COMPREPLY+=("$line")
	done
	[[ ${COMPREPLY[0]-} != */ ]] || compopt -o nospace 2>/dev/null
}

_gputrace_ask() {
	"${COMP_WORDS[0]/#\~/$HOME}" ${session:+-s "$session"} "$@" 2>/dev/null
}

_gputrace_files() {
	local word=${COMP_WORDS[COMP_CWORD]} folder='' name
	[[ $word != */* ]] || folder=${word%/*}/
	_gputrace_ask ls "${folder:-.}" | while IFS= read -r name; do echo "$folder$name"; done
	[ -n "$folder" ] || _gputrace_windows
}

_gputrace_windows() {
	printf '%s\n' last/ time/ step/
}

_gputrace_first_words() {
	sed -n 's/^  \([a-z]\{1,\}\).*/\1/p' | uniq
}

_gputrace_options() {
	{
		_gputrace_ask "$@" --help | head -n 1
		echo ' --session --help --version'
	} | grep -oE '[[ ]--?[a-zA-Z][a-z-]*' | cut -c 2- | sort -u
}

# The first operand of launch and run is a program, and the rest is that program's.
_gputrace_program() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif [ "$1" -eq "$COMP_CWORD" ]; then
		_gputrace_offer < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
	fi
}

_gputrace() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local session='' verb='' operand=0 i
	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD && !operand; i++)); do
		case ${COMP_WORDS[i]} in
		-s | --session) session=${COMP_WORDS[++i]} ;;
		-o | --output | -F | --format | --faults) ((++i)) ;;
		-*) ;;
		*) if [ -z "$verb" ]; then verb=${COMP_WORDS[i]}; else operand=$i; fi ;;
		esac
	done
	if [[ $operand -gt 0 && $verb =~ ^(launch|run)$ ]]; then
		_gputrace_program "$operand"
		return 0
	fi

	case $previous in
	-s | --session) _gputrace_offer < <(session='' _gputrace_ask ls) ;;
	-F | --format) _gputrace_offer < <(printf '%s\n' perfetto rocpd ctf html otf2) ;;
	--in) _gputrace_offer < <(_gputrace_windows) ;;
	-p | --pid) _gputrace_offer < <(cd /proc && printf '%s\n' [0-9]*) ;;
	-o | --output | --faults | --hostfile) ;;
	*)
		case $verb:$word in
		*:-*) _gputrace_offer < <(_gputrace_options ${verb:+"$verb"}) ;;
		:*) _gputrace_offer < <(_gputrace_ask --help | _gputrace_first_words) ;;
		launch:* | run:*) _gputrace_program "$COMP_CWORD" ;;
		cat:* | ls:*) _gputrace_offer < <(_gputrace_files) ;;
		wait:*)
			_gputrace_offer < <(printf '%s\n' hang resumed died mismatch unreceived leak \
				unsafe error slowdown recovered device blind)
			;;
		diff:*) _gputrace_offer < <(session='' _gputrace_ask ls && compgen -d -- "$word") ;;
		rm:*) _gputrace_offer < <(_gputrace_ask ls) ;;
		ctl:*)
			[ "$operand" -gt 0 ] || _gputrace_offer < <(_gputrace_ask cat help |
				sed -n '/^Commands/,$p' | _gputrace_first_words)
			;;
		esac
		;;
	esac
	return 0
}

complete -o default -F _gputrace gputrace
