# Process 1 of every job pod. $1 is the working folder and $2 is the user's shell line.
# It needs no more than a POSIX shell, sleep and mkdir. Its variables start with _, to keep clear of the job's env.

say() { echo "[paddlecloud] $*" >&2; }
pause() { sleep 0.2 2>/dev/null || sleep 1; }
has() { command -v "$1" >/dev/null 2>&1; }

# The controller fills this file once the job's pods are up: with NAME=ADDRESS pairs, or with "-".
read_peers() { _peers=; read -r _peers </run/paddle/peers; }

if has getent; then look_up() { getent hosts "$1"; }
elif has python3; then look_up() { python3 -c 'import socket, sys; print(socket.getaddrinfo(sys.argv[1], 0))' "$1"; }
elif has ping; then look_up() { ping -c 1 -W 1 "$1"; }
else _blind=1
fi

# A name must lead to the address that its pod has now: DNS may still hold the last attempt's.
all_resolve() {
  for _peer in $_peers; do
    case "$_peer" in -) continue ;; esac
    case " $_found " in *" $_peer "*) continue ;; esac
    case " $(look_up "${_peer%=*}" 2>/dev/null) " in
      *[!0-9a-f.:]"${_peer#*=}"[!0-9a-f.]*) _found="$_found $_peer" ;;
      *) return 1 ;;
    esac
  done
}

# Whether another process of this group lives. A script that started the user's program dies before it.
has_company() {
  for _file in /proc/[0-9]*/stat; do
    { read -r _stat <"$_file"; } 2>/dev/null || continue
    set -- "${_stat%% *}" ${_stat##*) }
    [ "$1" != $$ ] && [ "$2" != Z ] && [ "$4" = $$ ] && return
  done
  return 1
}

trap 'exit 143' TERM
until read_peers; [ -n "$_peers" ]; do pause; done
if [ -n "$_blind" ]; then
  [ "$_peers" = - ] || sleep 5
else
  _found= _tries=0
  until all_resolve; do
    _tries=$((_tries + 1))
    if [ "$_tries" -gt 600 ]; then
      say "${_peer%=*} does not resolve to ${_peer#*=}; ask your admin to check the cluster's DNS"
      exit 125
    fi
    pause
    read_peers
  done
fi

if ! cd "$1" 2>/dev/null; then
  say "the workspace $1 is not a folder that this pod can enter"
  exit 125
fi
export PYTHONPATH="$1${PYTHONPATH:+:$PYTHONPATH}:/run/paddle-library"
if [ -n "$PADDLE_CLOUD_CHECKPOINT_DIR" ] && ! mkdir -p -- "$PADDLE_CLOUD_CHECKPOINT_DIR"; then
  say "the checkpoint folder $PADDLE_CLOUD_CHECKPOINT_DIR cannot be made"
  exit 125
fi

# The kernel drops a signal that process 1 does not handle, so this shell stays, and passes SIGTERM on.
# The inner shell's trap makes it wait for the user's program, which may be saving a checkpoint.
_stopping=
trap 'trap "" TERM; _stopping=1; kill -s TERM 0' TERM
/bin/sh -c 'trap "exit 143" TERM; eval "shift; $1"' sh "$2" &
_child=$!
wait "$_child"
_code=$?
if [ -n "$_stopping" ]; then
  wait "$_child"
  while has_company; do pause; done
  exit 143
fi
# Kubernetes gives times in whole seconds, which cannot tell the first failure from those that it causes.
[ "$_code" = 0 ] || say "exit code $_code at $(date -u +%Y-%m-%dT%H:%M:%S.%NZ 2>/dev/null)"
exit "$_code"
