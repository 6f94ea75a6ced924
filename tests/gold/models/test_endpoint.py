import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.gold.baseline import ask_baseline

KEY = "key-for-this-test"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 500}


@pytest.fixture
def endpoint(monkeypatch):
    """A server on loopback. It answers as the baseline does, once its `faults` are used up."""
    state = SimpleNamespace(
        requests=[], faults=[], usage=USAGE, parts=False, over=threading.Event()
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(request | {"key": self.headers["Authorization"]})
            fault = state.faults.pop(0) if state.faults else None
            if fault == "silence":
                state.over.wait(600)
                return
            text = ask_baseline(request["messages"][0]["content"]).text
            parts = [{"type": "thinking"}, {"type": "text", "text": text}]
            message = {"content": parts if state.parts else text}
            reply = {"model": "tiny-1", "choices": [{"message": message, "finish_reason": "stop"}]}
            if state.usage:
                reply["usage"] = state.usage
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": KEY}} if fault else reply).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("TRIAL_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        state.model = {
            "endpoint": f"http://127.0.0.1:{server.server_port}/v1",
            "name": "tiny",
            "key_env": "TRIAL_KEY",
            "parameters": {"temperature": 0.5, "top_k": 4, "max_tokens": 500},
            "price": {"input": 0, "output": 2000},
            "retries": 0,
        }
        yield state
        state.over.set()
        server.shutdown()


def test_parameters_and_key_are_sent_and_only_the_key_is_not_stored(
    endpoint, gold_spec, run_stages
):
    endpoint.faults = [429, 500]
    result = run_stages(gold_spec(model=endpoint.model | {"retries": 2}))
    assert (result.status, len(endpoint.requests)) == ("finished", 4)
    sent = endpoint.requests[0]
    assert (sent["model"], sent["top_k"], sent["key"]) == ("tiny", 4, f"Bearer {KEY}")
    assert result.model["parameters"] == endpoint.model["parameters"]
    usage = result.usage
    assert (usage.input_tokens, usage.cost, usage.served_by) == (2000, 2, ("tiny-1",))
    assert not any(KEY in path.read_text() for path in Path("gold-runs").rglob("*.json"))
    measures = splitgate.gold_compare(result.path, result.path).levels["hard"].measures
    assert (measures["cost"].a, measures["output_tokens"].b) == (1, 500)
    splitgate.gold_rescore()
    assert len(endpoint.requests) == 4


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (500, SplitgateError, "status 500"),
        (401, InputError, "check the key"),
        ("nonsense", SplitgateError, "not a chat completion"),
        ("silence", SplitgateError, "no answer in 4 s"),
    ],
)
def test_an_interrupted_run_resumes_without_paying_twice(
    endpoint, gold_spec, run_stages, fault, error, message
):
    endpoint.faults = [None, fault]
    timeout = 4 if fault == "silence" else 60  # the answer before it must come in time
    with pytest.raises(error, match=message) as raised:
        run_stages(gold_spec(model=endpoint.model | {"timeout": timeout}), fresh=1)
    assert KEY not in str(raised.value)
    result = run_stages(gold_spec(model=endpoint.model), fresh=1)
    assert (result.path.name, result.policy["seeds"], len(endpoint.requests)) == ("run-1", [0], 3)


@pytest.mark.parametrize("usage", [USAGE, None, dict.fromkeys(USAGE, 0)])
def test_the_cap_is_never_passed_and_a_higher_one_resumes(endpoint, gold_spec, run_stages, usage):
    endpoint.usage = usage
    stopped = run_stages(gold_spec(3, model=endpoint.model | {"max_cost": 2.5}))
    assert (stopped.status, stopped.score, len(endpoint.requests)) == ("incomplete", None, 2)
    assert "max_cost 2.5" in stopped.problems[0]
    resumed = run_stages(gold_spec(3, model=endpoint.model | {"max_cost": 3}))
    assert (resumed.status, resumed.path, len(endpoint.requests)) == ("finished", stopped.path, 3)


def test_answers_of_other_sampling_are_not_reused(endpoint, gold_spec, run_stages):
    run_stages(gold_spec(model=endpoint.model | {"max_cost": 1}))
    result = run_stages(gold_spec(model=endpoint.model | {"parameters": {"temperature": 1}}))
    assert (result.path.name, len(endpoint.requests)) == ("run-2", 3)


def test_an_answer_in_parts_is_read_and_its_reasoning_is_paid_for(endpoint, gold_spec, run_stages):
    endpoint.parts, endpoint.usage = True, USAGE | {"total_tokens": 2000}
    result = run_stages(gold_spec(1, model=endpoint.model))
    assert (result.usage.output_tokens, result.usage.cost) == (1000, 2)
    assert result.levels["hard"].parts["steps"] == 1


def test_a_key_that_no_header_can_hold_is_refused(endpoint, gold_spec, run_stages, monkeypatch):
    monkeypatch.setenv("TRIAL_KEY", f"“{KEY}”")
    with pytest.raises(InputError, match="TRIAL_KEY: holds characters"):
        run_stages(gold_spec(1, model=endpoint.model))
    assert not endpoint.requests
