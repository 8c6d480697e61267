"""A mailbox that works on x86 and fails on Arm. Run `ptolab explore examples/protocol_mailbox.py`."""

from ptolab.protocols import Protocol, Thread

mailbox = Protocol("mailbox")
letter = mailbox.variable("letter")
flag = mailbox.variable("flag")


@mailbox.thread
def sender(t: Thread) -> None:
    t.store(letter, 42)
    t.store(flag, 1)
    t.barrier("store")  # too late to help


@mailbox.thread
def receiver(t: Thread) -> None:
    t.wait_until(flag, 1)
    assert t.load(letter) == 42, "the mailbox is empty"
