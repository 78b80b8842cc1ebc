"""Hand tests to worker processes one at a time, and replace a worker that crashes, hangs or faults the GPU."""

import collections
import contextlib
import multiprocessing.connection
import os
import signal
import sys
import time

from . import worker


class Worker:
    def __init__(self, suite, options, number):
        self.log = options.out / f"{options.compiler}-{number}.log"
        self.number, self.test, self.since = number, None, time.monotonic()
        self.pipe, far_end = multiprocessing.Pipe()
        arguments = suite, options, far_end, self.log
        self.process = multiprocessing.get_context("fork").Process(target=worker.serve, args=arguments)
        self.process.start()
        far_end.close()

    def give(self, test):
        self.test, self.since = test, time.monotonic()
        self.pipe.send(test)

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with whatever its test started
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool:
    def __init__(self, suite, options, results, choose):
        self.suite, self.options, self.results, self.choose = suite, options, results, choose
        self.tests = None  # the sample, once a worker has collected it
        self.waiting = collections.deque()
        self.crowded_out = []  # ran out of GPU memory beside other tests, and so run again alone at the end
        self.workers = []

    def run(self, deadline):
        """Returns the tests of the sample."""
        self.workers = [Worker(self.suite, self.options, number) for number in range(self.options.jobs)]
        try:
            while self.workers and time.monotonic() < deadline:
                ready = multiprocessing.connection.wait([each.pipe for each in self.workers], timeout=0.2)
                for each in list(self.workers):
                    if each.pipe in ready:
                        self.listen(each)
                    elif each.test and time.monotonic() > each.since + self.options.timeout:
                        self.lose(each, "timed out", f"no result in {self.options.timeout} s")
        finally:
            for each in self.workers:
                each.stop()
        return self.tests or []

    def listen(self, each):
        try:
            message = each.pipe.recv()
        except EOFError:
            each.process.join(5)
            if not each.test:
                sys.exit(f"A worker ended before it ran a test:\n{each.log.read_text()[-3000:]}")
            return self.lose(each, "crashed", f"exit status {each.process.exitcode}; see {each.log.name}")
        if not each.test:
            self.note_collection(**message)
        elif message.pop("out_of_memory") and len(self.workers) > 1:
            self.crowded_out.append(each.test)
        elif message.pop("faulted"):
            return self.lose(each, **message)
        else:
            self.record(each, **message)
        self.employ(each)

    def note_collection(self, tests, broken_files):
        if self.tests is None:
            for file, (reason, trace) in broken_files.items():
                self.results.add(file, "failed", reason, trace=trace)
            self.tests = [*tests, *broken_files]
            self.waiting.extend(self.choose(tests))
            print(f"The sample holds {len(tests)} tests, of which {len(self.waiting)} are to run", flush=True)

    def record(self, each, outcome, reason, **details):
        self.results.add(each.test, outcome, reason, seconds=round(time.monotonic() - each.since, 2), **details)

    def lose(self, each, outcome, reason, **details):
        self.record(each, outcome, reason, **details)
        self.dismiss(each)
        if self.waiting or (self.crowded_out and not self.workers):
            self.workers.append(Worker(self.suite, self.options, each.number))

    def employ(self, each):
        if self.waiting:
            each.give(self.waiting.popleft())
        elif self.crowded_out and len(self.workers) == 1:
            each.give(self.crowded_out.pop())
        else:
            self.dismiss(each)

    def dismiss(self, each):
        each.stop()
        self.workers.remove(each)
