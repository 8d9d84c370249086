from tests.runs import run_sealed

# In a process of its own, since the tests' process has set its objects aside already.
_PROGRAM = """
import gc, weakref
from foresight.runtime.cleanup import collecting_only_new_objects

class Cycle:
    def __init__(self):
        self.itself = self

def is_collected(reference):
    gc.collect()
    return reference() is None

model = Cycle()
old = weakref.ref(model)
with collecting_only_new_objects():
    del model
    print(is_collected(weakref.ref(Cycle())), is_collected(old))
print(is_collected(old))

model = Cycle()
old = weakref.ref(model)
gc.freeze()
with collecting_only_new_objects():
    del model
print(is_collected(old))
"""


def test_old_objects_are_set_aside_for_the_block_alone_unless_the_program_did_that():
    assert run_sealed("-c", _PROGRAM).stdout.split() == ["True", "False", "True", "False"]
