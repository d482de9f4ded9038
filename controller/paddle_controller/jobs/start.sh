# This script is process 1 of every job pod. $1 is the working folder and $2 is the user's shell line.
# It needs only a POSIX shell, sleep and mkdir. Its variables start with _ so that they cannot clash with the job's.
# start_script.py puts the other shell files of this folder before it.

log() { echo "[paddlecloud] $*" >&2; }
sleep_briefly() { sleep 0.2 2>/dev/null || sleep 1; }
has_command() { command -v "$1" >/dev/null 2>&1; }
is_ipv6() { [ "$1" != "${1#*:}" ]; }

# The controller fills this file once the job's pods are up. It holds NAME=ADDRESS pairs, or "-" for no peers.
# Its second line says for how many seconds the names may be looked up.
read_peers() { _peers= _seconds=; { read -r _peers; read -r _seconds; } </run/paddle/peers; }

# A job of one pod is released within moments, so the file is read more often during the first second.
wait_for_peers() {
  _reads=0
  until read_peers; [ -n "$_peers" ]; do
    [ $((_reads += 1)) -le 50 ] && sleep 0.02 2>/dev/null || sleep_briefly
  done
}

# Prints the addresses of the name $1. A name may have both families, and that of the address $2 must be shown.
if has_command getent; then
  look_up() {
    _answer=$(getent hosts "$1")
    echo "$_answer"
    # If a name has an IPv6 address, `getent hosts` leaves out its IPv4 one.
    case "$_answer" in *:*) is_ipv6 "$2" || getent ahostsv4 "$1" ;; esac
  }
elif has_command python3; then look_up() { python3 -c 'import socket, sys; print(socket.getaddrinfo(sys.argv[1], 0))' "$1"; }
elif has_command ping; then
  # A ping that knows only IPv4 has no -4.
  look_up() { ping "-$(is_ipv6 "$2" && echo 6 || echo 4)" -c 1 -W 1 "$1" || ping -c 1 -W 1 "$1"; }
else _no_resolver=1
fi

# Succeeds if each name resolves to its pod's current address. DNS may still hold that of the previous attempt.
# Prints each pair before it is looked up.
all_resolve() {
  for _peer in $_peers; do
    case "$_peer" in -) continue ;; esac
    case " $_found " in *" $_peer "*) continue ;; esac
    echo "$_peer"
    case " $(look_up "${_peer%=*}" "${_peer#*=}" 2>/dev/null) " in
      *[!0-9a-f.:]"${_peer#*=}"[!0-9a-f.:]*) _found="$_found $_peer" ;;
      *) return 1 ;;
    esac
  done
}

# Fails if the names have not all resolved in time. A lookup that a firewall blocks takes 40 s, so the lookups
# run beside a timer, and whichever ends first stops the other.
resolve_in_time() {
  exec 2>/dev/null
  sleep "${_seconds:-120}" >/dev/null &
  _timer=$! _found=
  { until all_resolve; do sleep_briefly; read_peers; done; kill -s KILL "$_timer"; } &
  wait "$_timer" || return 0
  kill -s KILL "$!"
  return 1
}

# The controller reads the record that this prints.
wait_for_names() {
  _asked=$(resolve_in_time) && return
  _peer=${_asked##*"$_newline"}
  _peer=${_peer:-${_peers%% *}}
  log "DNS failure: ${_peer%=*} did not resolve to ${_peer#*=} within ${_seconds:-120} s"
  return 1
}

# Sets $_others to the other live processes in this process group, and fails if there are none.
find_other_processes() {
  _others=
  for _file in /proc/[0-9]*/stat; do
    { read -r _stat <"$_file"; } 2>/dev/null || continue
    set -- "${_stat%% *}" ${_stat##*) }
    [ "$1" != $$ ] && [ "$1" != "$_relay" ] && [ "$2" != Z ] && [ "$4" = $$ ] && _others="$_others $1"
  done
  [ -n "$_others" ]
}

is_filter() {
  case "${1##*/}" in tee | cat | grep | egrep | sed | awk | gawk | mawk | tr | cut | head | tail | ts | gzip | logger) return 0 ;; esac
  return 1
}

# Sends SIGTERM to the user's processes, but not to a filter such as tee, which ends when its input does. If the
# filter died first, the program that writes to it would die of a broken pipe before it had saved its checkpoint.
forward_sigterm() {
  _programs= _spared=
  find_other_processes
  for _pid in $_others; do
    { read -r _name <"/proc/$_pid/comm"; } 2>/dev/null || continue
    if is_filter "$_name" && [ -p "/proc/$_pid/fd/0" ]; then _spared=1; else _programs="$_programs $_pid"; fi
  done
  if [ -n "$_spared" ]; then kill -s TERM $_programs 2>/dev/null; else kill -s TERM 0; fi
}

_newline='
'
parses() { "$_shell" -n -c "$1" 2>/dev/null; }
command_may_follow() { parses "$1 {$_newline:$_newline}"; }

trim() { _trimmed=${1#"${1%%[!\\[:space:]]*}"}; }

# Splits $_left into its last command, $_program, and what comes before that, $_head.
find_last_command() {
  _head=$_left
  while [ -n "$_head" ]; do
    _head=${_head%?}
    _head=${_head%"${_head##*[;\&|"$_newline"]}"}
    _program=${_left#"$_head"}
    command_may_follow "$_head" && parses "{ $_program$_newline}" && return
  done
  return 1
}

# Splits a line that ends in "PROGRAM | FILTERS | tee ...", so that the pod can end with PROGRAM's exit code.
# pipefail is no help: it would change other pipelines too, and dash lacks it. The shell's own parser finds where
# PROGRAM begins.
split_at_tee() {
  _left=${_line%|*} _tee=${_line##*|} _merge=
  case "$_left" in "$_line" | *\|) return ;; esac
  case "$_tee" in \&*) parses ": |& :" || return; _tee=${_tee#?} _merge=" 2>&1" ;; esac
  trim "$_tee"
  _tee=${_trimmed%"${_trimmed##*[!;[:space:]]}"}
  case "$_tee" in *\;* | *[!\>]\&* | *[!\\]"$_newline"*) return ;; esac
  case "${_tee%%[[:space:]]*}" in tee | */tee) ;; *) return ;; esac
  command_may_follow "$_left|" || return
  while find_last_command || return; do
    trim "$_program"
    _program="{ $_program$_newline}$_merge" _merge=
    case "$_head" in *[!\|]\|) is_filter "${_trimmed%%[[:space:]]*}" || break ;; *) break ;; esac
    _tee="$_program | $_tee" _left=${_head%?}
  done
  _line="$_head _run_with_tee"
}

# A shell reads the carriage returns of a script that was saved on Windows as parts of its words.
warn_of_crlf() {
  set -f
  for _word in $1; do
    _word=${_word%;}
    case "$_word" in *.sh) ;; ./*) [ -x "$_word" ] || continue ;; *) continue ;; esac
    [ -f "$_word" ] && { read -r _first <"$_word"; } 2>/dev/null || continue
    case "$_first" in *"$(printf '\r')") log "$_word has Windows line endings (CRLF); save it with LF" ;; esac
  done
  set +f
}

trap 'exit 143' TERM
wait_for_peers
if [ "$_peers" != - ]; then
  # A trap cannot interrupt a command in the foreground.
  if [ -n "$_no_resolver" ]; then sleep 5; else wait_for_names; fi &
  wait "$!" || exit 125
fi

if ! cd "$1" 2>/dev/null; then
  log "the workspace $1 is not a folder that this pod can enter"
  exit 125
fi
# A job that an earlier release started has plain files in its library, and no zip.
export PYTHONPATH="$1${PYTHONPATH:+:$PYTHONPATH}:/run/paddle-library/runtime.zip:/run/paddle-library"
[ ! -f /run/paddle-library/torchrun.zip ] || PYTHONPATH=$PYTHONPATH:/run/paddle-library/torchrun.zip
install_requirements || exit 125
if [ -n "$PADDLE_CLOUD_CHECKPOINT_DIR" ] && ! mkdir -p -- "$PADDLE_CLOUD_CHECKPOINT_DIR"; then
  log "the checkpoint folder $PADDLE_CLOUD_CHECKPOINT_DIR cannot be made"
  exit 125
fi

# `paddlectl exec` reads this file, since Kubernetes gives a command only the variables that the pod began with.
[ $$ != 1 ] || (umask 077 && export -p >/dev/shm/.paddle-env) 2>/dev/null

# A line with bash's own syntax runs under bash. dash would read "PROGRAM &> log" as "start it, and succeed".
# In an image with no bash, `source` is made an alias of `.`.
_shell=/bin/sh _line=$2 _program= _tee= _posix=
case " $_line" in
  *[[:space:]\;\&\(]source\ * | *\&\>* | *\|\&* | *o\ pipefail*) if has_command bash; then _shell=bash; else _posix=1; fi ;;
esac
split_at_tee
warn_of_crlf "$2"

# The inner shell's trap makes it wait for the user's program, which may be saving a checkpoint.
# A program that ends with 141 was stopped by a filter that had read enough, such as head, and has not failed.
_inner='trap "exit 143" TERM
_program=$2 _tee=$3
_source() { if [ -f "./$1" ]; then . "./$1"; else . "$1"; fi; }
[ -z "$4" ] || alias source=_source
_report_exit() {
  _flags=$-
  set +e
  (case $_flags in *e*) set -e ;; esac; exec 8>&- 9>&-; eval "$_program")
  _code=$?
  [ "$_code" != 141 ] || _code=0
  echo "$_code" >&8
}
_run_with_tee() { { _code=$({ (_report_exit) | (eval "$_tee") >&9 8>&-; } 8>&1) && return "${_code:-1}"; } 9>&1; }
eval "shift 4; $1"'

start_output_relay
start_sampler

# The kernel drops a signal that process 1 does not handle, so this shell stays to forward SIGTERM.
_stopping=
trap 'trap "" TERM; _stopping=1; print_stacks_if_stalled; forward_sigterm' TERM
exec_through_relay "$_shell" -c "$_inner" sh "$_line" "$_program" "$_tee" "$_posix" &
_child=$!
wait "$_child"
_code=$?
if [ -n "$_stopping" ]; then
  wait "$_child"
  while find_other_processes; do sleep_briefly; done
  exit 143
fi
drain_output
# The warning is repeated so that it is the last line, which the job's status shows.
[ "$_code" = 0 ] || warn_of_crlf "$2"
# The controller reads this record. Kubernetes gives times in whole seconds, which is too coarse to tell the first
# failure from those that it causes.
[ "$_code" = 0 ] || log "exit code $_code at $(date -u +%Y-%m-%dT%H:%M:%S.%NZ 2>/dev/null)"
wait_for_metric_writers
exit "$_code"
