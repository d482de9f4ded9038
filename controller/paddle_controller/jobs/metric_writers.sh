# paddle_job stores metrics through a process of its own. A program that crashes cannot wait for that process,
# and the end of start.sh would kill it, so start.sh waits for it a short while.

# The brackets keep the pattern from matching this script, which is on the command line of its own subshells.
has_metric_writer() {
  find_other_processes
  for _pid in $_others; do
    _words=
    { read -r _words <"/proc/$_pid/cmdline"; } 2>/dev/null
    case "$_words" in *paddle_job[.]metric_writer*) return 0 ;; esac
  done
  return 1
}

wait_for_metric_writers() {
  for _try in 1 2 3 4 5 6 7 8 9 10; do
    has_metric_writer || return 0
    sleep_briefly
  done
}
