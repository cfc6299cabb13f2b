"""Background calls and reminders. Each is a turn of its own, outside its conversation's queue.

`schedule.py` starts one, `open.py` opens its turn and the follow-up's, and `pending.py` tells the
model of them. `journal/follow_ups` has what is stored.
"""
