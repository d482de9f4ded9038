# Process 1 of the lane's namespaces: makes the machine that a kubelet expects, then runs "$@".
set -euo pipefail
[ $$ = 1 ] || { echo "enter.sh must be the first process of new namespaces" >&2; exit 1; }

cgroup_mounts=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)

for folder in /run /var/lib /var/log; do
  mount --no-mtab -t tmpfs -o mode=755 tmpfs "$folder"
done

# Mounted anew, /sys shows this network, and each cgroup hierarchy has the lane's own cgroup as its root.
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while read -r target type options; do
  case "$target" in /sys/fs/cgroup*) ;; *) continue ;; esac
  mkdir -p "$target"
  mount -t "$type" -o "$(sed 's/,release_agent=[^,]*//' <<<"$options")" "$type" "$target"
  case "$target" in *,*)
    for name in $(tr , ' ' <<<"${target##*/}"); do ln -s "$target" "/sys/fs/cgroup/$name"; done
  esac
done <<<"$cgroup_mounts"
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  controllers=$(sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers)
  echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control
fi

# Only the network's settings are this namespace's own. The kubelet finds the others that it wants as files.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

mount --make-rshared /
ip link set lo up

# Not exec: this shell stays to reap orphans, and its end kills every process that is left.
"$@" &
wait $!
