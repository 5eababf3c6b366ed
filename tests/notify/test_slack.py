"""What a Slack message says."""

from msgspec.structs import replace

from runvitals.streams.notify.notices import Notice
from runvitals.streams.notify.receivers import slack
from runvitals.streams.notify.routes_file import parse_routes
from tests.support.notifying import TO_HOOK, incident, slack_receivers
from tests.support.timeline import Timeline

ROUTES = parse_routes('page_url = "http://127.0.0.1:8787"\n' + slack_receivers("hook") + TO_HOOK)
HOSTILE = "<!channel> <http://127.0.0.1|click> *bold* &amp;\n🔴 Critical: forged"


def stopped(run_id, cause="tool_error", **identity):
    run = Timeline()
    run.run_started(run_id=run_id, **identity)
    run.run_stopped(run_id=run_id, cause=cause, detail=identity.get("agent"))
    return Notice("once", run.last("stop"))


def message(*notices):
    return slack.payload(ROUTES, list(notices))


def texts(message, kind):
    parts = [part for block in message["blocks"] for part in block.get("elements") or [block["text"]]]
    return [part["text"] for part in parts if part["type"] == kind]


def test_it_says_what_happened_what_to_do_and_where_to_look():
    notice = stopped("r-17", labels={"team": "search"})
    sent = message(notice)
    assert texts(sent, "plain_text") == [
        f"🔴 Critical: failed in run r-17\n{notice.change.reason}\nNext: {notice.change.next_action}",
        "team: search · at: 2026-03-01T09:00:00Z",
    ]
    assert texts(sent, "mrkdwn") == ["<http://127.0.0.1:8787/?run=r-17|Open the run>"]


def test_a_recovery_names_the_trouble_that_is_over():
    run = Timeline()
    run.calls("aaaaa", result="nothing")
    run.progress(progress="moved")
    stuck, working = run.records("loop")[-2:]
    assert message(Notice("recovered", working, stuck))["text"] == "✅ Recovered from stuck_loop in run run"


def test_a_loop_shows_its_tool_its_error_and_its_cost_alone_and_in_a_storm():
    run = Timeline()
    for _ in range(5):
        run.model_call(model="m", input_tokens=1500, cost_usd=0.25)
        run.calls("a", error_class="Timeout")
    change = run.last("loop")
    tokens, usd = change.evidence["tokens_since_evidence"], change.evidence["usd_since_evidence"]
    assert tokens and usd
    _, facts = texts(message(Notice("firing", change)), "plain_text")
    assert f"tool: tool_a · error_class: Timeout · cost: {tokens:,} tokens and ${usd:.2f} since" in facts
    storm = [Notice("firing", replace(change, run_id=f"r{n}")) for n in range(10)]
    summary, _ = texts(message(*storm), "plain_text")
    assert f"Last failed on tool_a: Timeout\nTogether: {10 * tokens:,} tokens and ${10 * usd:.2f}" in summary


def test_incidents_lead_a_storm_each_by_its_name_and_with_its_link():
    outages = [Notice("firing", incident(group=tool)) for tool in ("search", "a/b")]
    sent = message(*[stopped(f"r{n}") for n in range(9)], *outages)
    assert sent["text"] == "🔴 Critical: outage in tool search, and 10 more"
    assert texts(sent, "plain_text")[1].startswith("runs: 5 · first run: first · tool: search")
    assert texts(sent, "mrkdwn")[1] == "<http://127.0.0.1:8787/?incident=tool%3Aa%2Fb|Open the incident>"


def test_names_cannot_mention_link_format_or_forge_a_line():
    hostile = stopped(HOSTILE, agent=HOSTILE, labels={HOSTILE: HOSTILE})
    for sent in (message(hostile), message(*[hostile] * 10)):
        plain = "\n".join([sent["text"], *texts(sent, "plain_text")])
        assert "&lt;!channel&gt; &lt;http://127.0.0.1|click&gt; *bold* &amp;amp; 🔴 Critical: forged" in plain
        assert "<" not in plain
        assert "\n🔴 Critical: forged" not in plain
        assert sent["mrkdwn"] is False
        (link,) = texts(sent, "mrkdwn")
        assert [link.count(mark) for mark in "<|>* "] == [1, 1, 1, 0, 2]


def test_one_critical_run_leads_a_storm_of_warnings_within_slacks_limits():
    labels = {f"label{n}": "x" * 256 for n in range(32)}
    warnings = [stopped(f"r{n}", "step_cap", agent=f"agent{n % 40}", labels=labels) for n in range(60)]
    sent = message(*warnings, stopped("the-one", labels=labels))
    assert sent["text"] == "🔴 Critical: failed in run the-one, and 60 more"
    assert texts(sent, "plain_text")[0].startswith("🔴 Critical: failed in run the-one")
    assert texts(sent, "plain_text")[-1] == "61 changes, of which 32 are not shown"
    assert len(sent["blocks"]) <= 50
    assert max(map(len, texts(sent, "plain_text"))) == 3000
