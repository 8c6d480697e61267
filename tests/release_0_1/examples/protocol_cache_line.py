"""An AICore's flush wipes a field that the AICPU wrote. Run `ptolab explore examples/protocol_cache_line.py`."""

from ptolab.protocols import Protocol, Thread


def handshake(name: str, task_first: bool) -> Protocol:
    protocol = Protocol(name)
    task, done = protocol.line("record", task=0, done=0)
    go = protocol.register("go")

    @protocol.thread
    def aicpu(t: Thread) -> None:
        if task_first:
            t.store(task, 5)
        t.wait_until(done, 1)
        if not task_first:
            t.store(task, 5)
        t.store_release(go, 1)

    @protocol.aicore
    def aicore(t: Thread) -> None:
        t.store(done, 1)
        t.dcci(done)  # writes back the whole line
        t.wait_until(go, 1)
        assert t.load(task) == 5, "the task is lost"

    return protocol


versions = [handshake("task-first", task_first=True), handshake("report-first", task_first=False)]
