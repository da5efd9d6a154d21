"""Four processes pass a hundred conversations between them, through killed workers and a crash of the database."""

import contextlib
import random
import selectors
import signal
import subprocess
from collections import Counter

from backscroll.reports.listing import open_branch
from backscroll.upkeep.verify import verify
from kit.stores import opened, python
from store import fleet

CONVERSATIONS, STEPS, WORKERS = 45, 4, 4
TOTAL = CONVERSATIONS * STEPS


class Fleet:
    def __init__(self, url):
        self.url, self.random, self.selector = url, random.Random(5), selectors.DefaultSelector()
        self.waiting = [(number, 0) for number in range(CONVERSATIONS)]
        self.jobs, self.sent, self.takers, self.deaths = {}, {}, {}, 0
        self.idle = [self.hire() for _ in range(WORKERS)]

    def hire(self):
        worker = python("-m", "store.fleet", self.url, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.selector.register(worker.stdout, selectors.EVENT_READ, worker)
        return worker

    def run_until(self, done, fatal=0):
        """It returns with steps under way. With `fatal`, the next worker to get a step dies in that transaction."""
        while True:
            while self.idle and self.waiting:
                worker = self.idle.pop(self.random.randrange(len(self.idle)))
                self.jobs[worker] = job = self.waiting.pop(self.random.randrange(len(self.waiting)))
                print(*job, fatal, file=worker.stdin, flush=True)
                fatal = 0
            if len(self.sent) >= done:
                return
            ready = self.selector.select(120)
            assert ready, "the workers hang"
            for key, _ in ready:
                self.hear(key.data)

    def hear(self, worker):
        number, step = job = self.jobs.pop(worker)
        if digest := worker.stdout.readline().strip():
            self.sent[job], self.takers[job] = digest, worker.pid
            self.waiting += [(number, step + 1)] * (step + 1 < STEPS)
            self.idle.append(worker)
        else:
            self.selector.unregister(worker.stdout)
            worker.communicate()
            assert worker.returncode == -signal.SIGKILL
            self.deaths += 1
            self.waiting.append(job)
            self.idle.append(self.hire())

    def close(self):
        for worker in (*self.idle, *self.jobs):
            worker.kill()
            worker.communicate()


def test_no_entry_is_lost_or_doubled_and_every_request_is_as_on_sqlite(postgres_url, postgres_server, store):
    with contextlib.closing(Fleet(postgres_url)) as workers:
        workers.run_until(TOTAL // 4)
        workers.run_until(TOTAL // 2, fatal=1)  # Nothing of its step is committed.
        postgres_server.restart(crash=True)
        workers.run_until(TOTAL * 3 // 4)
        workers.run_until(TOTAL, fatal=2)  # Its request was answered, and the usage is lost.
    assert workers.deaths == 2
    handed_over = sum(
        pid != workers.takers.get((number, step - 1), pid) for (number, step), pid in workers.takers.items()
    )
    assert handed_over > TOTAL // 4  # How many depends on the machine's scheduling.

    with contextlib.closing(fleet.new_engine(store)) as alone:
        assert workers.sent == {job: fleet.take_step(alone, *job) for job in sorted(workers.sent)}

    with opened(postgres_url) as shared:
        listings = shared.conversations()
        assert len(listings) == CONVERSATIONS
        assert verify(shared, listings) == shared.check() == []
        for number in range(CONVERSATIONS):
            branch, (_, items) = open_branch(shared, f"job-{number}"), fleet.history(number, STEPS - 1)
            kinds = Counter(record.kind for record in branch.log.records())
            assert branch.history()[-len(items) - 1 : -1] == items  # The last reply follows them.
            assert kinds["entry"] - sum(branch.log.tree.replies) == len(items)
            assert kinds["step"] >= STEPS
            assert kinds["usage"] >= STEPS
            assert branch.log.view(branch.log.step_at(branch.tip).view).compactions
