import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import luci_interp as li
from tests.support.checks import assert_same
from tests.support.graphs import chain, running_sum
from tests.support.processes import run_python

# Large enough for the pool to take part.
_WIDE = """
wide = li.Interpreter(chain(20, (1, 1 << 18)), threads=4)
x = np.ones((1, 1 << 18), np.float32)

def works():
    return (wide.run(x)[0] == 21).all()

def thread_count():
    return len(os.listdir("/proc/self/task"))

assert works() and thread_count() == 4
"""


def run_with_workers(code):
    return run_python(code, setup=_WIDE)


@pytest.mark.parametrize("shared", ["model", "run", "interpreter"])
def test_threads_share(shared):
    model = chain(4, (-1, 4096))
    run = {
        "model": lambda x: li.Interpreter(model, threads=2).run(x),
        "run": lambda x: li.run(model, x),
        "interpreter": li.Interpreter(model, threads=2).run,
    }[shared]

    def check(index):
        x = np.full((1 + index % 20, 4096), index, np.float32)
        assert_same(run(x), 5 * x)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(200)))


def test_threads_take_turns_at_state():
    model, ones = running_sum(), np.int32([1, 1])
    interpreter = li.Interpreter(model)

    def step(index):
        assert_same(li.run(model, ones), ones)
        return (interpreter.run(ones)[0] if index % 3 else interpreter.trace(ones)["total"])[0]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(step, range(2000))) == list(range(1, 2001))


def test_a_model_goes_to_a_spawned_process():
    model, x = chain(2), np.ones((1, 8), np.float32)
    li.run(model, x)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(li.run, model, x).result(), 3 * x)
        with pytest.raises(li.InputError, match="batch axis"):
            pool.submit(li.run, model, x[0]).result()


def test_fork_while_another_thread_runs():
    run_with_workers(
        """
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)

        def keep_running():
            while works():
                pass
            os._exit(1)

        threading.Thread(target=keep_running, daemon=True).start()
        for _ in range(8):
            if not os.fork():
                signal.alarm(60)
                os._exit(0 if works() and thread_count() == 4 else 1)
            assert os.wait()[1] == 0
        """
    )


def test_more_threads_than_cpus():
    run_python(
        "assert li.Interpreter(chain(1)).threads == 1 and all(works() for _ in range(20))",
        setup="os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])" + _WIDE,
    )


def test_an_idle_interpreter_uses_no_cpu():
    run_with_workers(
        """
        time.sleep(0.2)
        start = time.process_time()
        time.sleep(0.3)
        assert time.process_time() - start < 0.01
        """
    )


def test_exit_with_workers_alive_and_runs_under_way():
    run_with_workers(
        """
        count = np.int32(2**31 - 1)
        endless = li.Interpreter(counting_loop(), limits=li.Limits(iterations=2**40))
        for _ in range(2):
            threading.Thread(target=lambda: all(iter(works, None)), daemon=True).start()
            threading.Thread(target=endless.run, args=([count, 0],), daemon=True).start()
        time.sleep(0.15)
        """
    )


_INTERRUPTS = """
def interrupts(call):
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.process_time()
    try:
        call()
    except KeyboardInterrupt:
        return time.process_time() - start < 3

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def test_ctrl_c_stops_a_loop_and_a_wait_for_another_thread():
    run_python(
        """
        loop = li.Interpreter(counting_loop((64,)), limits=li.Limits(iterations=2**40))
        endless, short = ([np.int32(count), np.zeros(64)] for count in (2**31 - 1, 3))
        for run in (loop.run, loop.trace):
            assert interrupts(lambda: run(endless))
            assert (loop.run(short)[0] == 3).all()
        threading.Thread(target=loop.run, args=(endless,), daemon=True).start()
        time.sleep(0.2)
        assert interrupts(lambda: loop.run(short))
        """,
        setup=_INTERRUPTS,
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_single_long_operator(threads):
    run_python(
        f"""
        weights = np.ones((64, 65, 65, 16), np.float32)
        options = dict(padding="same", stride_w=1, stride_h=1)
        image = port((1, -1, -1, 16))
        model = simple(lambda g, x: g("CONV_2D", x, weights, None, **options), image)
        interpreter = li.Interpreter(model, threads={threads})
        assert interrupts(lambda: interpreter.run(np.ones((1, 800, 800, 16), np.float32)))
        assert (interpreter.run(np.ones((1, 1, 1, 16)))[0] == 16).all()
        """,
        setup=_INTERRUPTS,
    )
