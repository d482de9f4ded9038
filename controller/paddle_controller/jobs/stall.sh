# The pod's part of a stall limit, $_stall. The sampler reports how long the pod has been silent, and
# stall_monitor.py decides for the attempt. Without a limit, nothing here has any effect.

# Every Python then prints its stacks on SIGURG, which does nothing to any other program. The file goes on to the
# sitecustomize that it hides. If there is none, Python passes over the ImportError.
write_stack_hook() {
  printf '%s\n' 'import os, sys' \
    'if sys.version_info[0] > 2:' \
    '    import faulthandler, signal' \
    '    faulthandler.register(signal.SIGURG, file=2)' \
    'sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]' \
    'this_module = sys.modules.pop("sitecustomize")' \
    'import sitecustomize' >"$1/sitecustomize.py"
}

# The command's output passes through tee, and the kernel counts what tee reads. The pod's log would not do:
# a container runtime holds back a line, such as a progress bar, until it ends.
start_output_relay() {
  [ -n "$_stall" ] || return
  _folder=/dev/shm/.paddlecloud
  if ! { has_command tee && sum_fields /proc/$$/io rchar: && [ "$_sum" != 0 ] && mkdir -p $_folder &&
    write_stack_hook $_folder && mkfifo $_folder/output; } 2>/dev/null; then
    log "the stall limit has no effect, because it needs tee, mkfifo and /proc/PID/io"
    return
  fi
  export PYTHONPATH="$_folder:$PYTHONPATH"
  _output=$_folder/output
  (trap '' TERM; exec tee <"$_output") &
  _relay=$!
}

exec_through_relay() {
  [ -z "$_output" ] || exec >"$_output" 2>&1
  exec "$@"
}

# The relay ends by itself, unless the command has left a process behind.
drain_output() {
  [ -z "$_relay" ] || wait_at_most 2 "$_relay"
  _relay=
}

# Sets $_silence to the time since the pod's output or metrics were last seen to grow.
measure_silence() {
  _silence=
  [ -n "$_relay" ] && sum_fields "/proc/$_relay/io" rchar: || return
  _activity="$_sum $(ls -ln "$PADDLE_CLOUD_METRICS_DIR"/"attempt-$_attempt.$_worker".*)"
  read_clock
  [ "$_activity" = "$_last_activity" ] || _last_activity=$_activity _active_at=$_now
  _silence=$((_now - _active_at))
}

# Signals one process at a time, so that the stacks do not mix. Bit 22 of SigCgt shows a handler for SIGURG.
print_stacks() {
  [ -e "$_samples/.stalled-$_attempt" ] || return
  exec 2>"$_output"
  log "the attempt has stalled; the stacks of this pod's Python processes follow"
  for _folder in /proc/[0-9]*; do
    _mask=0
    { while read -r _key _value; do [ "$_key" != SigCgt: ] || _mask=${_value#????????}; done <"$_folder/status"; } 2>/dev/null
    [ $((0x$_mask >> 22 & 1)) = 1 ] && read -r _name <"$_folder/comm" || continue
    log "stacks of process ${_folder##*/} ($_name):"
    kill -s URG "${_folder##*/}"
    sleep 0.1
  done
}

print_stacks_if_stalled() {
  [ -n "$_relay" ] || return
  print_stacks &
  wait_at_most 3 "$!"
}
