# The functions of the inside view, for dash, bash and busybox ash. All but "sockets" use builtins only.
# containerd closes the input once an output is closed, so 3 keeps it open.
exec 3>&2 2>/dev/null
LC_ALL=C
# A sandbox that hides signal handlers hides this one too.
trap : URG
# The lowest PIDs come first, in case there are too many.
dirs='/proc/[1-9] /proc/[1-9]? /proc/[1-9]?? /proc/[1-9]???*'
# The socket tables that have been in use.
tables=

tools() {
	for tool in sleep head; do
		command -v $tool >/dev/null && echo $tool
	done
}

# stat has the signal masks too, and is a fifth as long as status. "read" makes a system call for each byte.
reading() {
	read -r line </proc/self/stat && printf 'self %s\n' "$line"
	left=256
	for dir in $dirs; do
		read -r line <"$dir/stat" || continue
		printf 'process %s\n' "$line"
		[ $((left -= 1)) -gt 0 ] || break
	done
	for family in '' 6; do
		# To reach the end of a table, the kernel walks the whole node's, so no more is read than the pod has.
		left=0
		[ -r /proc/net/sockstat$family ] && while read -r name _ count _; do
			[ "$name" = TCP$family: ] && left=$count && break
		done </proc/net/sockstat$family
		[ "$left" -gt 0 ] || continue
		[ "$left" -le 128 ] || left=128
		table=/proc/net/tcp$family
		case "$tables " in *" $table "*) ;; *) tables="$tables $table" ;; esac
		# Listening sockets come first.
		while read -r _ address _ state queues _; do
			case $state in
			st) continue ;;
			0A) echo "listener $address $queues" ;;
			*) break ;;
			esac
			[ $((left -= 1)) -gt 0 ] || break
		done <$table
	done
}

# "read" drops the NULs between arguments.
commands() {
	for pid; do
		line=
		read -r line <"/proc/$pid/cmdline"
		printf '%s %.8000s\n' "$pid" "$line"
	done
}

# Prints those of the processes that are in this shell's container. Another user's namespaces cannot be read, but its
# mounts can, and their ids are unique. After a chroot it shows none, which leaves the cgroup.
neighbours() {
	for pid; do
		if [ -e "/proc/$pid/ns/mnt" ]; then
			[ "/proc/$pid/ns/mnt" -ef /proc/self/ns/mnt ]
		elif read -r theirs _ <"/proc/$pid/mountinfo"; then
			read -r ours _ </proc/self/mountinfo && [ "$theirs" = "$ours" ]
		else
			read -r theirs <"/proc/$pid/cgroup" && read -r ours </proc/self/cgroup && [ "$theirs" = "$ours" ]
		fi && echo "$pid"
	done
}

sockets() {
	[ -z "$tables" ] || head -n 5000 $tables
}
