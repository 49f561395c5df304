#!/bin/bash
# A stand-in for Docker. As there, a container is the child of a daemon and outlives its
# client, which passes TERM and INT on. It isolates nothing but the environment.
state=$(dirname "$0")/containers
command=$1
shift

case $command in
daemon)
	while sleep 0.05; do
		for request in "$state"/*/request; do
			dir=${request%/*}
			mv "$request" "$dir/script" 2>/dev/null || continue
			(
				set -m # or the container would ignore INT
				bash "$dir/script" >"$dir/output" 2>&1 &
				wait $!
				echo $? >"$dir/exit.new" && mv "$dir/exit.new" "$dir/exit"
			) 2>/dev/null &
		done
	done
	;;
kill)
	kill -s "$2" "$(cat "$state/$3/pid")"
	;;
rm)
	id -u >"$state/removed-by"
	dir=$state/$2
	[ -d "$dir" ] || { echo "Error response from daemon: No such container: $2" >&2; exit 1; }
	while [[ (-e $dir/request || -e $dir/script) && ! -e $dir/exit ]]; do
		kill -KILL "$(cat "$dir/pid")"
		sleep 0.05
	done 2>/dev/null
	rm -rf "$dir"
	;;
run)
	name=$$ workdir=/ variables=()
	printf '%s\n' "$@" >"$state/arguments"
	while [[ $1 == -* ]]; do
		case $1 in
		--rm | --init | --interactive | --tty) shift; continue ;;
		--name) name=$2 ;;
		--workdir) workdir=$2 ;;
		--env) if [[ $2 == *=* ]]; then variables+=("$2"); else variables+=("$2=${!2}"); fi ;;
		--label | --gpus | --user | --group-add | --volume | --network | --shm-size) ;;
		*) echo "unknown flag: $1" >&2; exit 125 ;;
		esac
		shift 2
	done
	shift # the image
	dir=$state/$name
	mkdir "$dir" || exit 125
	for signal in TERM INT; do trap "kill -$signal \$(cat '$dir/pid')" $signal; done
	printf 'echo $$ >%q; cd %q && exec env -i PATH=%q %s' "$dir/pid" "$workdir" "$PATH" "$(printf '%q ' "${variables[@]}" "$@")" >"$dir/draft"
	mv "$dir/draft" "$dir/request"
	until [ -e "$dir/exit" ]; do sleep 0.05; done
	cat "$dir/output"
	code=$(cat "$dir/exit")
	rm -r "$dir"
	exit "$code"
	;;
esac
