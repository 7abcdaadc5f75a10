# For `box`: Slurm with accounting and three nodes, n1 to n3, each with its own network and name.

export SLURM_CONF=$PWD/slurm.conf
head=10.77.0.254
ip link add br0 type bridge
ip addr add $head/24 dev br0
ip link set br0 up
ip route add default dev br0
for i in 1 2 3; do
    ip netns add n$i
    ip link add v$i type veth peer name eth0 netns n$i
    ip link set v$i master br0 up
    ip -n n$i addr add 10.77.0.$i/24 dev eth0
    ip -n n$i link set eth0 up
    ip -n n$i link set lo up
done

cat >slurm.conf <<END
ClusterName=testbed
SlurmctldHost=$(hostname -s)($head)
SlurmUser=root
AuthInfo=socket=$PWD/munge.sock,cred_expire=10
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/controller.pid
SlurmdPidFile=$PWD/%n.pid
SlurmctldLogFile=$PWD/controller.log
SlurmdLogFile=$PWD/%n.log
MpiDefault=none
MailProg=/bin/true
ReturnToService=1
KillWait=2
MinJobAge=3600
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/linux
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=$head
AccountingStoragePass=$PWD/munge.sock
AccountingStorageEnforce=associations,limits
GresTypes=gpu
NodeName=n[1-2] NodeAddr=10.77.0.[1-2] CPUs=4 RealMemory=2000
NodeName=n3 NodeAddr=10.77.0.3 CPUs=4 RealMemory=2000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=short Nodes=ALL MaxTime=5 State=UP
PartitionName=closed Nodes=ALL State=DOWN
END
# Slurm hands out any two devices as GPUs.
echo "NodeName=n3 Name=gpu File=/dev/full,/dev/zero" >gres.conf
printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainRAMSpace=yes ConstrainSwapSpace=yes >cgroup.conf
install -m 600 /dev/stdin slurmdbd.conf <<END
AuthInfo=socket=$PWD/munge.sock
DbdHost=localhost
SlurmUser=root
PidFile=$PWD/accounting.pid
LogFile=$PWD/accounting.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
END

mungekey --create --keyfile munge.key
munged --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" --pid-file="$PWD/munge.pid" \
    --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
# Neither needs to survive a crash, and syncing them would slow every job.
mkdir db state
mount -t tmpfs none db
mount -t tmpfs none state
database=(--no-defaults --datadir="$PWD/db" --innodb-log-file-size=16M)
mariadb-install-db "${database[@]}" --auth-root-authentication-method=normal &>db.log
mariadbd "${database[@]}" --user=root --socket="$PWD/db.sock" --bind-address=127.0.0.1 &>>db.log &
patiently mariadb-admin --no-defaults --socket=db.sock ping
slurmdbd
patiently sacctmgr --noheader list cluster
slurmctld
for i in 1 2 3; do
    # `ip netns exec` would mount a new /sys, without the cgroups.
    nsenter --net=/run/netns/n$i unshare --uts sh -c "hostname n$i && exec slurmd -N n$i"
done
are_idle() { [ "$(sinfo --noheader --partition=main --format=%T:%D)" = idle:3 ]; }
patiently are_idle
