"""A child whose parent was killed ends in silence."""

import pickle
import subprocess
import sys


def test_a_child_that_cannot_hand_in_its_answer_says_nothing():
    """It may find the pipe for answers closed before it sees that the calls have ended."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "gatescope.workers.children"], **pipes) as child:
        child.stdout.close()
        pickle.dump(pickle.dumps(int), child.stdin)
        child.stdin.flush()
        assert (child.wait(timeout=60), child.stderr.read()) == (0, b"")
