import subprocess
import sys

PROGRAM = "from agentturn.log import log; log.info('routine'); log.warning('amiss', turn_id='t')"


def test_with_logging_unconfigured_nothing_reaches_stdout():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("", "event='amiss' turn_id='t'\n")
