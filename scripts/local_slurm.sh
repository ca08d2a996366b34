#!/usr/bin/env bash
# A private one-node Slurm on loopback, for tests. It needs root, and Debian's slurmctld, slurmd
# and slurm-client.
#
#   scripts/local_slurm.sh start FOLDER   then put FOLDER/bin first on PATH
#   scripts/local_slurm.sh stop FOLDER
#
# Its config, state, logs and commands all lie in FOLDER, and it takes free ports, so any other
# Slurm on the machine is left alone. It has no authentication: while it runs, any local user can
# submit jobs as root. Do not use it on a shared machine.
set -euo pipefail

if [[ $# -ne 2 || ! $1 =~ ^(start|stop)$ ]]; then
  echo "usage: $0 start|stop FOLDER" >&2
  exit 2
fi
folder=$(realpath -m "$2")
export SLURM_CONF=$folder/slurm.conf

wait_for() {
  for _ in $(seq 300); do
    if "$@"; then return 0; fi
    sleep 0.1
  done
  return 1
}
is_idle() { [[ $(sinfo --noheader --partition main --format %T 2>/dev/null) == idle ]]; }
has_no_jobs() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }
# The pid is checked against this config, in case it now belongs to another process.
is_ours() { grep -qsF "$SLURM_CONF" "/proc/$(cat "$folder/$1.pid" 2>/dev/null || echo none)/cmdline"; }
is_gone() { ! is_ours "$1"; }

start() {
  if [[ -n $(ls -A "$folder" 2>/dev/null) ]]; then
    echo "$folder must be new or empty." >&2
    exit 1
  fi
  mkdir -p "$folder"/{bin,state,spool}
  read -r controller_port node_port < <(python3 -c '
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')
  host=$(hostname -s)
  cat >"$SLURM_CONF" <<CONF
ClusterName=sbcflow
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
PlugStackConfig=$folder/plugstack.conf
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=main Nodes=$host Default=YES
PartitionName=other Nodes=$host
CONF
  # Snakemake removes SLURM_CONF from a job's environment, so each command sets it for itself.
  for command in sacct sacctmgr salloc sbatch scancel scontrol sinfo squeue srun sshare; do
    printf '#!/usr/bin/env bash\nSLURM_CONF=%q exec %q "$@"\n' \
      "$SLURM_CONF" "$(command -v "$command")" >"$folder/bin/$command"
    chmod +x "$folder/bin/$command"
  done
  slurmctld -f "$SLURM_CONF" </dev/null >/dev/null
  slurmd -f "$SLURM_CONF" </dev/null >/dev/null
  if ! wait_for is_idle; then
    tail "$folder"/*.log >&2
    stop
    exit 1
  fi
}

stop() {
  if is_ours slurmctld; then
    scancel --user "$(id -un)"
    wait_for has_no_jobs || true
  fi
  for daemon in slurmd slurmctld; do
    if is_ours $daemon; then
      kill "$(cat "$folder/$daemon.pid")"
      wait_for is_gone $daemon
    fi
  done
}

"$1"
