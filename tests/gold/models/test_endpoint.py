import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.gold.baseline import ask_baseline

KEY = "key-for-this-test"
USAGE = {"prompt_tokens": 3000, "completion_tokens": 500}


@pytest.fixture
def endpoint(monkeypatch):
    """A server on loopback. It answers as the baseline does, once its `faults` are used up."""
    state = SimpleNamespace(
        requests=[], faults=[], usage=USAGE, parts=False, over=threading.Event(), times=[]
    )
    state.headers, state.together = {"Retry-After-Ms": "1"}, None

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(request | {"key": self.headers["Authorization"]})
            fault = state.faults.pop(0) if state.faults else None
            state.times.append(time.monotonic())
            if state.together:
                state.together.wait(60)
            if fault == "drop":
                return
            if fault == "silence":
                state.over.wait(600)
                return
            text = ask_baseline(request["messages"][-1]["content"]).text
            parts = [{"type": "thinking"}, {"type": "text", "text": text}]
            message = {"content": parts if state.parts else text}
            reply = {"model": "tiny-1", "choices": [{"message": message, "finish_reason": "stop"}]}
            if state.usage:
                reply["usage"] = state.usage
            if isinstance(fault, dict):
                reply, fault = reply | fault, None
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Type", "application/json")
            for header in state.headers.items():
                self.send_header(*header)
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
    assert (usage.input_tokens, usage.cost, usage.served_by) == (6000, 2, ("tiny-1",))
    assert not any(KEY in path.read_text() for path in Path("gold-runs").rglob("*.json"))
    measures = splitgate.gold_compare(result.path, result.path).levels["hard"].measures
    assert (measures["cost"].a, measures["output_tokens"].b) == (1, 500)
    splitgate.gold_rescore()
    assert len(endpoint.requests) == 4


def choice(reason, **message):
    return {"choices": [{"finish_reason": reason, "message": {"content": None} | message}]}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (500, "status 500"),
        (400, "fits the model's context"),
        ("nonsense", "not a chat completion"),
        ("drop", "connection was lost"),
        ("silence", "no answer in 4 s"),
        (choice("content_filter"), "filtered"),
        (choice("error"), "ended in an error"),
        (choice("stop", refusal="No."), "refused"),
        (choice("stop"), "no content"),
        (choice("length", content='{"steps": [{"id": "a"}]}'), "cut off at the token limit"),
        (choice("abort", content="{"), "finish_reason abort"),
        ({"usage": USAGE | {"prompt_tokens": 700}}, "cut the prompt"),
    ],
)
def test_a_failed_call_is_named_and_the_rest_are_asked(
    endpoint, gold_spec, run_stages, fault, cause
):
    endpoint.faults = [fault]
    timeout = 4 if fault == "silence" else 60  # the answer after it must come in time
    result = run_stages(gold_spec(model=endpoint.model | {"timeout": timeout}), fresh=1)
    (failed,) = result.failed
    assert (result.status, result.score, failed.card) == ("incomplete", None, "hiring-interview")
    assert cause in failed.cause
    assert result.problems[1] == f"hiring-interview.hard-0.1: {failed.cause}"
    assert list(result.levels["hard"].cards) == ["hiring-onboarding"]
    assert KEY not in str(result.to_dict())


def test_a_failed_call_is_paid_for_and_asked_again(endpoint, gold_spec, run_stages):
    endpoint.faults = [choice("content_filter")]
    run_stages(gold_spec(model=endpoint.model | {"max_cost": 2}), fresh=1)
    capped = run_stages(gold_spec(model=endpoint.model | {"max_cost": 2}), fresh=1)
    assert ("max_cost" in capped.problems[0], len(endpoint.requests)) == (True, 2)
    result = run_stages(gold_spec(model=endpoint.model), fresh=1)
    assert (result.status, result.path.name, result.policy["seeds"]) == ("finished", "run-1", [0])
    assert (result.usage.answers, result.usage.failed_tries, result.usage.cost) == (2, 1, 3)


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [(401, InputError, "check the key"), (429, SplitgateError, "asks to wait 3600 s")],
)
def test_a_hopeless_run_stops_and_resumes_without_paying_twice(
    endpoint, gold_spec, run_stages, status, error, message
):
    endpoint.faults, endpoint.headers = [None, status], {"Retry-After": "3600"}
    with pytest.raises(error, match=message) as raised:
        run_stages(gold_spec(3, model=endpoint.model))
    assert (KEY in str(raised.value), len(endpoint.requests)) == (False, 2)
    result = run_stages(gold_spec(3, model=endpoint.model))
    assert (result.path.name, len(endpoint.requests)) == ("run-1", 4)


def test_retry_after_holds_back_the_other_calls_too(endpoint, gold_spec, run_stages):
    endpoint.faults, endpoint.headers = [429], {"Retry-After": "1"}
    result = run_stages(gold_spec(model=endpoint.model))
    assert len(result.failed) == 1
    assert endpoint.times[1] - endpoint.times[0] >= 1


def test_calls_go_out_together_but_only_as_many_as_the_cap_allows(endpoint, gold_spec, run_stages):
    endpoint.together = threading.Barrier(3)  # nobody is answered until three have asked
    model = endpoint.model | {"concurrency": 5, "max_cost": 3.5}
    result = run_stages(gold_spec(1, model=model, repeats=5))
    assert (result.usage.answers, result.usage.cost, len(endpoint.requests)) == (3, 3, 3)


@pytest.mark.parametrize(("repeats", "status"), [(1, "blocked"), (2, "incomplete")])
def test_a_server_that_ignores_the_limit_on_tokens(
    endpoint, gold_spec, run_stages, repeats, status
):
    endpoint.usage = USAGE | {"completion_tokens": 2000}
    result = run_stages(gold_spec(1, model=endpoint.model | {"max_cost": 3}, repeats=repeats))
    assert (result.status, len(endpoint.requests)) == (status, 1)
    assert "the cost 4.000 has passed model.max_cost 3" in result.problems[-1]


def test_one_count_at_a_contexts_size_for_unequal_prompts_is_a_cut(
    endpoint, gold_spec, run_stages, write
):
    endpoint.usage = USAGE | {"prompt_tokens": 2050}
    write("cards/hiring-interview.txt", "We talk to them.")
    assert len(run_stages(gold_spec(1, model=endpoint.model)).failed) == 2
    trusting = endpoint.model | {"check_prompt_tokens": False}
    assert run_stages(gold_spec(1, model=trusting)).status == "finished"


def test_a_system_prompt_is_sent_compared_and_checked_for_overlap(
    endpoint, gold_spec, run_stages, write
):
    plain = run_stages(gold_spec(1, model=endpoint.model))
    write("system.txt", "Be exact.")
    spec = gold_spec(1, model=endpoint.model, system_prompt="system.txt")
    result = run_stages(spec)
    assert endpoint.requests[1]["messages"][0] == {"role": "system", "content": "Be exact."}
    assert "system_prompt_sha256" in splitgate.gold_compare(plain.path, result.path).differs_in
    write("system.txt", Path("cards/hiring-interview.json").read_text())
    assert "are in the system prompt" in run_stages(spec).problems[0]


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
    endpoint.parts, endpoint.usage = True, USAGE | {"total_tokens": 4000}
    result = run_stages(gold_spec(1, model=endpoint.model))
    assert (result.usage.output_tokens, result.usage.cost) == (1000, 2)
    assert result.levels["hard"].parts["steps"] == 1


def test_a_key_that_no_header_can_hold_is_refused(endpoint, gold_spec, run_stages, monkeypatch):
    monkeypatch.setenv("TRIAL_KEY", f"“{KEY}”")
    with pytest.raises(InputError, match="TRIAL_KEY: holds characters"):
        run_stages(gold_spec(1, model=endpoint.model))
    assert not endpoint.requests
