from tests.support.timeline import Timeline, fresh

POLLING = '[tool."*_a"]\npoll_for_s = 3600'


def poll(run, times, every_s=60):
    for _ in range(times):
        run.at(run.now + every_s).calls("a", result="building")
        run.action(tool="sleep", signature="sleep", result="ok", acknowledged=True)


def test_repeats_of_a_polling_tool_wait_and_then_count():
    run = Timeline(POLLING)
    poll(run, 60)
    assert (run.history("loop"), run.history("deadline")) == (["working", "waiting"], ["uncertain"])
    poll(run, 6)
    assert run.history("loop")[2:] == ["working", "stuck_loop"]


def test_slow_polls_are_no_stall_and_a_new_answer_ends_the_wait():
    run = Timeline(POLLING)
    for _ in range(4):
        run.at(run.now + 800).calls("a", result="building")
    run.calls("a", result="built")
    assert (run.history("loop"), run.history("deadline")) == (
        ["working", "waiting", "working"],
        ["uncertain"],
    )


def test_polling_hides_neither_another_tools_loop_nor_silence():
    run = Timeline(POLLING)
    for _ in range(4):
        run.calls("a", result="building")
        run.calls("b", result="same")
    assert run.last("loop").evidence["tools"] == ["tool_b"]
    assert run.at(1000).verdict("loop") == "unreachable"


def test_a_tool_that_is_exempt_never_loops_and_its_news_still_counts():
    run = Timeline("[tool.tool_a]\nloop = false")
    run.calls("a" * 20, result="same")
    run.calls("a" * 20, result=fresh, error_class="invalid")
    for _ in range(20):
        run.calls("a", result=fresh)
        run.calls("b", result="same")
    assert run.history("loop") == ["working"]


def test_a_tools_timeout_is_for_calls_that_give_none():
    for timeout_s, expected in [(None, 2400), (1000, 1000)]:
        run = Timeline("[tool.build]\ntimeout_s = 2400")
        run.action_started(call_id="c", tool="build", timeout_s=timeout_s)
        assert run.at(3000).dated("loop") == ("unreachable", expected)


def test_an_agents_section_is_for_runs_with_no_task_class():
    for task_class, expected in [(None, 50), ("export", 900)]:
        run = Timeline("[agent.researcher]\nsilence_s = 50")
        run.run_started(agent="researcher", task_class=task_class)
        assert run.at(1000).dated("loop") == ("unreachable", expected)
