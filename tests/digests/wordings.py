"""Ways of saying one thing, which both languages' digests must read alike."""

UNANSWERED = [
    *["Timeout after 30s", "Timeout: no response from payments", "HTTP 502", "read ECONNRESET"],
    *["Connection lost", "Tool call cancelled", "httpx.ReadTimeout", {"status": 504}, {"status": "timeout"}],
    "Traceback (most recent call last):\n  post()\nrequests.exceptions.ReadTimeout: Read timed out.",
    *["Error: no response within 30 s", "Error: upstream returned 502", "Error: unexpected EOF"],
    *["Error: connection to the server was lost", "Error: cancelled", "Error: context canceled"],
    *["Error: other side closed", "Error: timed out waiting for the validation service"],
    "Error: HTTPSConnectionPool(host='shop', port=443): Read timed out.",
]
ANSWERED = [
    *[
        'Error: 422 unknown field "timeout"',
        "Error: 401 session timed out",
        "Error: order 504 does not exist",
    ],
    *["Error: missing required parameter: timeout", "Error: account disconnected (400)"],
    *["Error: the order was cancelled", "timeout: 30", "Connection closed.", "Request cancelled."],
]
KEYS = ["IDEMPOTENCY_KEY", "idempotent_key", "idempotencyId", "X-Idempotency-Key"]
SLEEPS = [
    *[("shell", {"command": f"{each}; poll"}) for each in ("/bin/sleep 30", "start-sleep 30", "{ sleep  30")],
    *[
        ("shell", {"command": each})
        for each in ("bash -c 'sleep 30; poll'", ["sleep", "30"], "timeout /t 30")
    ],
    *[("shell", {"code": each}) for each in ("sleep(30)", "await sleep(30000)", "setTimeout(done, 30000)")],
    ("shell", {"CommandLine": "echo waiting; Start-Sleep -Milliseconds 30000"}),
    *[("SLEEP", {"seconds": "30"}), ("wait", {"duration": "30s"})],
    *[("wait_seconds", {"n": 30}), ("sleepMs", {"amount": 30000}), ("sleep", {"value": 30})],
]
NO_SLEEPS = ['grep "time.sleep(30)" a.py', 'echo "a; sleep 30"', "poll # sleep 30", "sleep 30 & poll"]
NO_LENGTHS = [("wait", {"pid": 30}), ("wait_for_job", {"n": 30}), ("sleep", {"id": 30, "room": 4})]
COUNTED = ["<step>3</step> A page", {"stepCount": 3}, "A page. Turns left: 3", "A page. Steps used: 3/50"]
SAVED = ["Output too long; saved to", "Output has been saved to", "Large output written to file:"]
SAVED += ["The output was saved to"]
NOT_FOUND = ["Error: no order with that id", "Error: unknown customer", "Error: could not find the booking"]
BROKEN = [
    "HTTP 403",
    {"status": 500},
    "Error: unknown error",
    "Error: unknown host",
    "Error: cannot find module",
]
ECHOES = ["Created ticket 4: Login timed out", "Email sent to the team with subject Login timed out"]
COMPLAINTS = [
    {"status": "failed"},
    {"status": "FAILURE", "reason": "card declined"},
    {"errors": ["No title"]},
]
COMPLAINTS += [{"data": None, "errors": [{"message": "The title is missing"}]}]
NO_COMPLAINTS = [{"id": 7, "status": "failed"}, {"errors": []}, {"errors": ["Row 3"], "imported": 9}]
NO_COMPLAINTS += ["Created the error report", "Error report sent.", "The exception log has been saved"]
STILL_FAILURES = ["Error report not sent", "Completed with errors", "Received an error response"]
STILL_FAILURES += ["Fatal crash. Error report saved.", "Created the error report, but failed to send it"]

STEPS = [
    *({"tool": "tool", "arguments": {}, "result": each} for each in COMPLAINTS + NO_COMPLAINTS),
    *({"tool": "tool", "arguments": {}, "result": each} for each in STILL_FAILURES),
    {"tool": "tool", "arguments": {}, "result": "A page. Step 3 of 50. 47 steps left."},
    *({"tool": "tool", "arguments": {"title": "Login timed out"}, "result": each} for each in ECHOES),
    *({"tool": "tool", "arguments": {}, "result": each} for each in NOT_FOUND + BROKEN),
    *({"tool": "tool", "arguments": {}, "result": each} for each in [*UNANSWERED, *ANSWERED, *COUNTED]),
    *({"tool": "tool", "arguments": {}, "result": f"{each} /tmp/a1.txt"} for each in SAVED),
    *({"tool": "tool", "arguments": {name: "k"}, "result": "ok"} for name in KEYS),
    *({"tool": tool, "arguments": arguments, "result": "ok"} for tool, arguments in SLEEPS + NO_LENGTHS),
    *({"tool": "tool", "arguments": {"command": each}, "result": "ok"} for each in NO_SLEEPS),
    {"tool": "tool", "arguments": {"timestamp": "1700086400"}, "result": "ok", "at": 1.8e9},
]
