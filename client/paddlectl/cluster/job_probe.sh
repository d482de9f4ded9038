# This is the command of the jobs that `paddlectl admin doctor --job` runs. It needs a POSIX shell, cat, date and
# sleep, and for the network one of python3, perl and busybox's nc. The doctor reads its "doctor:" lines.
#
# DOCTOR_STEPS names the functions to run, in order. DOCTOR_TOKEN is a random word that only this run knows.
# DOCTOR_PATIENCE is how many seconds a step waits for what another pod does, and the pod ends after
# DOCTOR_SECONDS.

report() { echo "doctor: $*"; }
has_command() { command -v "$1" >/dev/null 2>&1; }

# The listener greets every caller with the token. A connection alone proves nothing, because a mesh's sidecar
# accepts connections to any address.
if has_command python3; then
  serve() {
    python3 -c 'import contextlib, socket, sys
try:
    server = socket.socket(socket.AF_INET6)
    server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
except OSError:
    server = socket.socket()
server.bind(("", int(sys.argv[1])))
server.listen(16)
while True:
    with contextlib.suppress(OSError), server.accept()[0] as caller:
        caller.sendall(sys.argv[2].encode() + b"\n")' "$DOCTOR_PORT" "$DOCTOR_TOKEN"
  }
  call() {
    python3 -c 'import socket, sys
try:
    print(socket.create_connection((sys.argv[1], int(sys.argv[2])), 3).makefile().readline(99))
except OSError as error:
    print(error)' "$1" "$DOCTOR_PORT"
  }
elif perl -MIO::Socket::IP -e 1 2>/dev/null; then
  serve() {
    perl -MIO::Socket::IP -e '$SIG{PIPE} = "IGNORE"; %port = (LocalPort => $ARGV[0], Listen => 16);
$server = IO::Socket::IP->new(%port, LocalHost => "::", V6Only => 0) || IO::Socket::IP->new(%port) or die "$@\n";
while (1) { $caller = $server->accept or next; print $caller "$ARGV[1]\n"; close $caller }' \
      "$DOCTOR_PORT" "$DOCTOR_TOKEN"
  }
  call() {
    perl -MIO::Socket::IP -e '$SIG{ALRM} = sub { die "timed out\n" }; alarm 3;
$peer = IO::Socket::IP->new(PeerHost => $ARGV[0], PeerPort => $ARGV[1]) or die "$@\n"; print scalar <$peer>' \
      "$1" "$DOCTOR_PORT"
  }
elif has_command nc; then
  serve() { nc -ll -p "$DOCTOR_PORT" -e echo "$DOCTOR_TOKEN"; }
  call() { nc -w 3 "$1" "$DOCTOR_PORT" </dev/null; }
else
  no_tool="the image has none of python3, perl and nc"
fi

# Runs a command until it succeeds, or has failed for $1 seconds.
retry() {
  deadline=$(($(date +%s) + $1))
  shift
  until "$@"; do
    [ "$(date +%s)" -lt "$deadline" ] || return 1
    sleep 1
  done
}

greets() { answer=$(call "$1" 2>&1); [ "$answer" = "$DOCTOR_TOKEN" ]; }
holds_token() { answer=$(cat "$1" 2>&1); [ "$answer" = "$DOCTOR_TOKEN" ]; }

listen() { [ -n "$no_tool" ] || serve & }

# Reports again and again whether the listener answers at the pod's own address.
heartbeat() {
  [ -z "$no_tool" ] || { report listener unable "$no_tool"; return; }
  read -r own_name </proc/sys/kernel/hostname
  while retry "$DOCTOR_PATIENCE" greets "$own_name"; do
    report listener yes
    sleep 1
  done
  report listener no "$answer"
}

peer() {
  if [ -n "$no_tool" ]; then report peer unable "$no_tool"
  elif retry "$DOCTOR_PATIENCE" greets "$PADDLE_JOB_NAME-trainer-$((1 - PADDLE_CLOUD_RANK)).$PADDLE_JOB_NAME"; then
    report peer yes
  else report peer no "$answer"
  fi
}

stranger_greets() {
  for address in $DOCTOR_STRANGER; do greets "$address" && return; done
  return 1
}

stranger() {
  if [ -n "$no_tool" ]; then report stranger unable "$no_tool"
  elif retry 5 stranger_greets; then report stranger yes "$address"
  else report stranger no "$answer"
  fi
}

write() {
  if answer=$({ echo "$DOCTOR_TOKEN" >"$HOME/from-$PADDLE_CLOUD_RANK"; } 2>&1); then report write yes
  else report write no "$answer"
  fi
}

read_both() {
  if retry "$DOCTOR_PATIENCE" holds_token "$HOME/from-proxy"; then report read-proxy yes
  else report read-proxy no "$answer"
  fi
  if retry "$DOCTOR_PATIENCE" holds_token "$HOME/from-$((1 - PADDLE_CLOUD_RANK))"; then report read-peer yes
  else report read-peer no "$answer"
  fi
}

# DOCTOR_DEVICES holds patterns for the device's files. Opening one shows that the pod's cgroup and user may
# use it. NVIDIA's runtime also mounts nvidia-smi, which shows that the driver answers.
gpu() {
  case "$DOCTOR_DEVICES" in */nvidia*)
    # GKE mounts the driver in this folder, and leaves it to the image to look there.
    answer=$(PATH="$PATH:/usr/local/nvidia/bin" \
      LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64" nvidia-smi -L 2>&1)
    case "$?:$answer" in
      0:GPU*) report gpu yes "nvidia-smi lists ${answer%% (UUID*}"; return ;;
      # The program is missing, or the image lacks glibc.
      126:* | 127:*) ;;
      *) report gpu no "nvidia-smi says: $answer"; return ;;
    esac
  esac
  answer="it has no $DOCTOR_DEVICES"
  for file in $DOCTOR_DEVICES; do
    [ -c "$file" ] || continue
    answer=$({ true <>"$file"; } 2>&1) && { report gpu yes "it opened $file"; return; }
  done
  report gpu no "$answer"
}

for step in $DOCTOR_STEPS; do "$step"; done &
# A pod that ended would take its name and its listener with it.
sleep "$DOCTOR_SECONDS"
