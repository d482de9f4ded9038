# Measures what the pod uses, and keeps the figures in the file $_samples/$_worker, which paddle_core.pod_samples reads.
# start_script.py sets those two, $_attempt, $_memory_limit and $_stall. Times are hundredths of a second since the
# node started, so no clock has to be right. Nothing here prints, or can fail the job.

is_count() { case "$1" in '' | *[!0-9]* | 0?*) return 1 ;; esac; }

read_clock() {
  read -r _now _ </proc/uptime
  _now=$((${_now%.*} * 100 + 1${_now#*.} - 100))
}

# Sets $_sum to the sum of the numbers that the file $1 has after the names in $2.
sum_fields() {
  _sum=0
  while read -r _key _value _; do
    case " $2 " in *" $_key "*) _sum=$((_sum + _value)) ;; esac
  done <"$1"
}

# Succeeds if the cgroup whose memory limit is in the file $1 is the container's own. The kernel rounds a limit to pages.
is_own_cgroup() {
  read -r _value <"$1" && is_count "$_value" && [ "$_value" -le "$_memory_limit" ] &&
    [ "$_value" -gt $((_memory_limit - 65536)) ]
}

# Each measure_ function sets $_cpu_time in microseconds, and these in bytes: $_used, the part of that which is
# page cache, $_cache, and the kernel's record of the most that was ever used, $_record.
# They also run in a trap, where bash's bare `return` would give the status from before the trap.
measure_cgroup_v2() {
  is_own_cgroup /sys/fs/cgroup/memory.max && read -r _used </sys/fs/cgroup/memory.current || return 1
  read -r _record </sys/fs/cgroup/memory.peak || _record=0
  sum_fields /sys/fs/cgroup/memory.stat "active_file inactive_file" && _cache=$_sum &&
    sum_fields /sys/fs/cgroup/cpu.stat usage_usec && _cpu_time=$_sum
}

measure_cgroup_v1() {
  _folder=/sys/fs/cgroup/memory
  is_own_cgroup $_folder/memory.limit_in_bytes && read -r _used <$_folder/memory.usage_in_bytes || return 1
  read -r _record <$_folder/memory.max_usage_in_bytes || _record=0
  sum_fields $_folder/memory.stat "total_active_file total_inactive_file" && _cache=$_sum &&
    read -r _cpu_time </sys/fs/cgroup/cpuacct/cpuacct.usage && _cpu_time=$((_cpu_time / 1000))
}

# A process's times include those of its children that have ended. Pss counts a page that several processes share once.
measure_processes() {
  _cpu_time=0 _used=0 _cache=0 _record=0
  for _folder in /proc/[0-9]*; do
    read -r _stat <"$_folder/stat" || continue
    set -- ${_stat##*) }
    [ $# -ge 15 ] || continue
    _cpu_time=$((_cpu_time + (${12} + ${13} + ${14} + ${15}) * 10000))
    sum_fields "$_folder/smaps_rollup" "Pss_Anon: Pss_Shmem:"
    [ "$_sum" != 0 ] || sum_fields "$_folder/status" "RssAnon: RssShmem:"
    _used=$((_used + _sum * 1024))
  done
}

# Sets $_gpu to the mean load of the pod's GPUs, and $_gpu_memory and $_gpu_capacity to those of the fullest.
# Each is empty if nvidia-smi does not tell, as for a MIG slice.
measure_gpus() {
  _gpu= _gpu_memory= _gpu_capacity= _count=0 _sum=0
  [ "$NVIDIA_VISIBLE_DEVICES" != void ] && has_command nvidia-smi || return
  set -- nvidia-smi --query-gpu=utilization.gpu,memory.used,memory.total --format=csv,noheader,nounits
  ! has_command timeout || set -- timeout -s KILL 10 "$@"
  for _row in $("$@" | tr -d ' '); do
    _load=${_row%%,*} _total=${_row##*,} _row=${_row#*,}
    _value=${_row%%,*}
    is_count "$_load" && _count=$((_count + 1)) _sum=$((_sum + _load)) && _gpu=$((_sum / _count))
    is_count "$_value" && is_count "$_total" && [ $((_value * 1048576)) -ge "${_gpu_memory:-0}" ] &&
      _gpu_memory=$((_value * 1048576)) _gpu_capacity=$((_total * 1048576))
  done
}

# Takes over the peaks of the worker's earlier pods, and the counters of this pod's last sample.
load_sample() {
  _is_mine=
  [ -f "$_samples/$_worker" ] || return
  while read -r _key _value; do
    is_count "$_value" || continue
    case "$_key" in
      began) [ "$_value" != "$_began" ] || _is_mine=1 ;;
      peak_cpu | peak_memory | peak_gpu | peak_gpu_memory | gpu_capacity) eval "_$_key=$_value" ;;
      cpu | last_cpu_time | last_time | last_cache | last_record) [ -z "$_is_mine" ] || eval "_$_key=$_value" ;;
    esac
  done <"$_samples/$_worker"
}

store_sample() {
  [ -d "$_samples" ] || mkdir -p -- "$_samples"
  printf '%s %s\n' format 1 attempt "$_attempt" began "$_began" ended "$_ended" silence "$_silence" \
    cpu "$_cpu" memory "$_memory" gpu "$_gpu" gpu_memory "$_gpu_memory" gpu_capacity "$_gpu_capacity" \
    peak_cpu "$_peak_cpu" peak_memory "$_peak_memory" peak_gpu "$_peak_gpu" peak_gpu_memory "$_peak_gpu_memory" \
    last_cpu_time "$_last_cpu_time" last_time "$_last_time" last_cache "$_last_cache" last_record "$_last_record" \
    >"$_samples/.$_worker" && mv -f -- "$_samples/.$_worker" "$_samples/$_worker"
}

raise_peak() { eval "[ -z \"\$2\" ] || [ \"\$2\" -lt \"\${_peak_$1:-0}\" ] || _peak_$1=\$2"; }

take_sample() {
  read_clock
  measure_cgroup_v2 || measure_cgroup_v1 || measure_processes
  _memory=$((_used > _cache ? _used - _cache : 0))
  raise_peak memory "$_memory"
  # A record that has risen shows a peak between two samples. It includes the page cache too.
  [ "$_record" -le "${_last_record:-0}" ] ||
    raise_peak memory $((_record - (_cache > ${_last_cache:-0} ? _cache : ${_last_cache:-0})))
  _last_record=$_record _last_cache=$_cache
  # The kernel hands out CPU time in slices of 0.1 s, so a load is taken over a second, unless the pod is briefer.
  _span=$((_now - ${_last_time:=$_now}))
  : "${_last_cpu_time:=$_cpu_time}"
  [ "$_span" -ge 100 ] || { [ "$_span" -ge 10 ] && [ -n "$_ended" ] && [ -z "$_cpu" ]; } || return
  _cpu=$((_cpu_time > _last_cpu_time ? (_cpu_time - _last_cpu_time) / (_span * 10) : 0))
  _last_time=$_now _last_cpu_time=$_cpu_time
  raise_peak cpu "$_cpu"
  [ -n "$_ended" ] || measure_gpus
  raise_peak gpu "$_gpu"
  raise_peak gpu_memory "$_gpu_memory"
}

# A young pod is sampled more often, so that a short job has figures too.
sample_for_ever() {
  load_sample
  while :; do
    take_sample
    measure_silence
    store_sample
    if [ $((_now - _began)) -lt 200 ]; then sleep_briefly
    elif [ $((_now - _began)) -lt 1500 ] || [ "${_stall:-60}" -lt 60 ]; then sleep 1
    else sleep 5
    fi
  done
}

take_last_sample() {
  _ended=1
  load_sample
  take_sample
  store_sample
}

# Waits for the child process $2, and kills it after $1 seconds. The timer sleeps in steps, since its sleep outlives it.
wait_at_most() {
  { _steps=$(($1 * 5)); while [ $((_steps -= 1)) -ge 0 ]; do sleep_briefly; done; kill -s KILL "$2"; } >/dev/null &
  _timer=$!
  wait "$2"
  kill -s KILL "$_timer"
} 2>/dev/null

# Storage that does not answer holds the pod's end up for a second at most.
stop_sampler() {
  trap '' TERM
  kill -s KILL "$_sampler"
  drain_output
  take_last_sample >/dev/null &
  wait_at_most 1 "$!"
} 2>/dev/null

start_sampler() {
  [ -n "$_samples" ] && [ -r /proc/uptime ] || return
  read_clock
  _began=$_now
  sample_for_ever >/dev/null 2>&1 &
  _sampler=$!
  trap stop_sampler EXIT
}
