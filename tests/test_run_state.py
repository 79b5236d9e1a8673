"""The parts of run control that have no I/O."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_dap.control.arrivals import Arrivals
from gpu_dap.control.controller import Controller
from gpu_dap.model.errors import UserError
from gpu_dap.model.run_state import Event, State, after

SITE = 0x1000


@given(st.lists(st.sampled_from(Event)))
def test_only_a_still_process_is_resumed_and_an_ended_one_stays_so(events):
    state = State.UNSTARTED
    for event in events:
        allowed = {Event.RESUME: (State.UNSTARTED, State.HALTED), Event.CALL: (State.HALTED,)}.get(event, State)
        if state not in allowed:
            with pytest.raises(UserError, match=state.value):
                after(state, event)
            continue
        before, state = state, after(state, event)
        assert state is before or not before.is_final
        # What the debugger says during a call is the call's business.
        assert state is before or before is not State.CALLING or event is Event.RETURNED or state.is_final


@pytest.fixture
def arrivals():
    return Arrivals(lambda address: address == SITE)


def test_each_round_of_a_loop_counts(arrivals):
    for _ in range(3):
        assert arrivals.is_new(1, SITE, by_signal=False)
        arrivals.resuming(None, alone=False)


def test_a_waiting_signal_does_not_count_the_thread_again(arrivals):
    assert arrivals.is_new(1, SITE, by_signal=False)
    arrivals.resuming(None, alone=False)
    assert not arrivals.is_new(1, SITE, by_signal=True)
    arrivals.resuming(None, alone=False)
    assert arrivals.is_new(1, SITE, by_signal=False)


def test_a_signalled_thread_traps_where_it_stands_if_another_is_stepped(arrivals):
    assert arrivals.is_new(2, SITE, by_signal=True)
    arrivals.resuming(1, alone=False)
    assert [arrivals.is_new(2, SITE, by_signal=False) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("patched_again", [False, True])
def test_a_thread_that_was_moved_onto_a_site_counts_once(arrivals, patched_again):
    arrivals.moved_to(2, SITE, counted=False)
    assert arrivals.is_new(2, SITE, by_signal=False)
    arrivals.resuming(1, alone=True)
    assert arrivals.is_counted(2, SITE)
    if patched_again:
        arrivals.moved_on(2)
    arrivals.resuming(None, alone=False)
    assert arrivals.is_new(2, SITE, by_signal=False) == patched_again


def test_a_step_that_a_signal_held_on_its_site_does_not_arrive_there_again():
    arrivals, site = Arrivals(lambda address: address == 0x10), 0x10
    assert arrivals.is_new(1, site, by_signal=False)
    arrivals.resuming(1, alone=False)
    arrivals.is_new(2, 0x99, by_signal=True)
    assert arrivals.leaving == (1, site)
    arrivals.held(1, site)
    arrivals.resuming(1, alone=False)
    assert not arrivals.is_new(1, site, by_signal=False)
    arrivals.resuming(None, alone=False)
    assert arrivals.is_new(1, site, by_signal=False)


def test_a_thread_that_was_moved_to_its_site_is_due_to_trap_until_it_has(arrivals):
    arrivals.is_new(2, SITE, by_signal=False)
    arrivals.moved_to(1, SITE, counted=True)
    assert arrivals.due_to_trap() == {1: SITE}
    arrivals.resuming(None, alone=False)
    assert arrivals.due_to_trap() == {1: SITE}
    assert (arrivals.is_new(1, SITE, by_signal=False), arrivals.due_to_trap()) == (False, {})


@pytest.mark.asyncio
async def test_a_halt_that_comes_with_the_debuggers_answer_has_its_script_run_too():
    inferior = SimpleNamespace(state=State.HALTED, halt_record={"reason": "breakpoint-hit"})
    with_answers = [{"halt_record": {"reason": "breakpoint-hit"}}, {"halt_record": None, "state": State.RUNNING}]

    async def catch_up():
        vars(inferior).update(with_answers.pop(0))

    sites = SimpleNamespace(triggered=[SimpleNamespace(fields={"script": ["continue"]})])
    parts = SimpleNamespace(_inferior=inferior, _sites=sites, _mi=SimpleNamespace(catch_up=catch_up))
    await Controller._let_scripts_finish(parts)
    assert inferior.state is State.RUNNING
