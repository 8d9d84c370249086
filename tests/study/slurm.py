"""A real Slurm with one node, in a network of its own that has nothing but loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.runs import LOOPBACK_UP, ROOT, until

IS_AT_HAND = os.geteuid() == 0 and all(map(shutil.which, ("slurmctld", "slurmd", "unshare", "nsenter", "ip")))
_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
"""


@contextmanager
def _running(*command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def cluster(folder):
    """Yields a function that runs a command on the login node."""
    folder.mkdir()
    (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder))
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PYTHONPATH": str(ROOT)}
    idle = "print(flush=True); import signal; signal.pause()"
    with ExitStack() as stack:
        sealed = "unshare", "--net", sys.executable, "-c", LOOPBACK_UP, "-c", idle
        network = stack.enter_context(_running(*sealed, stdout=subprocess.PIPE))
        network.stdout.readline()
        inside = "nsenter", "--net", f"--target={network.pid}"

        def run(*command):
            return subprocess.run([*inside, *map(str, command)], env=environment, capture_output=True, text=True)

        # Slurm's look-ups find no address on a machine whose only one is 127.0.0.1.
        assert not run("ip", "address", "add", "127.0.0.2/8", "dev", "lo").returncode
        stack.enter_context(_running(*inside, "slurmctld", "-D", env=environment))
        stack.enter_context(_running(*inside, "slurmd", "-D", "-N", "localhost", env=environment))
        stack.callback(run, "scancel", "--user=root")
        until(lambda: "idle" in run("sinfo").stdout, 60)
        yield run
