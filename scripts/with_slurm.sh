#!/usr/bin/env bash
# Runs a command beside a single-node Slurm of its own, which listens on loopback only and ends with the command.
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
PATH=$PATH:/usr/sbin
for program in munged slurmctld slurmd sbatch; do
  command -v "$program" > /dev/null || { echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge" >&2; exit 1; }
done

# Slurm listens on the address of the host's name.
if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
  echo "$(hostname) does not resolve to a loopback address, so Slurm would listen on the network" >&2
  exit 1
fi

home=$(mktemp -d)
daemons=()
finish() {
  kill "${daemons[@]}" 2> /dev/null || true
  wait
  rm -rf "$home"
}
trap finish EXIT

host=$(hostname -s)
port=$((20000 + RANDOM % 10000))
mkdir "$home/state" "$home/spool"
export SLURM_CONF=$home/slurm.conf
cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=2
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
END

await() {
  for _ in $(seq 300); do
    if "$@"; then return; fi
    sleep 0.1
  done
  tail "$home"/*.log >&2
  return 1
}
is_idle() { [[ $(sinfo --noheader --format=%T 2> /dev/null) == idle ]]; }

chmod 755 "$home"
(umask 077 && head -c 128 /dev/urandom > "$home/munge.key")
munged --foreground --key-file="$home/munge.key" --socket="$home/munge.socket" --pid-file="$home/munge.pid" \
  --seed-file="$home/munge.seed" > "$home/munged.log" 2>&1 &
daemons+=($!)
await test -S "$home/munge.socket"
slurmctld -D > "$home/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D > "$home/slurmd.log" 2>&1 &
daemons+=($!)
await is_idle
"$@"
