"""Metrics, from the engine's events and from the store, and the Grafana file against a real Prometheus."""

import json
import math
import re
import subprocess
import time
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from backscroll import Policy
from backscroll.reports.alerts.watch import alert_names
from backscroll.telemetry.metrics import Metrics
from kit import histories as h
from kit.histories import Agent
from kit.programs import TOKEN
from proxy import rig

GRAFANA = Path(__file__).parents[2] / "docs/grafana.json"
SUMMARY = "The agent read several source files about the cache, the index and the workers, and changed nothing."


def counters(text):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples if each.name.endswith("_total")}


def test_the_store_gives_the_same_counts_as_the_engine_and_no_text(open_chat, serve):
    metrics, client = Metrics(alert_names()), serve()
    chat = open_chat("private-id", on_event=metrics, summarizer=lambda _: SUMMARY, policy=Policy(summary="wait"))
    agent = Agent(chat, task="private words").work(2, h.filler(90_000), {"path": "private.py"}, "private_tool")
    for _ in range(2):
        agent.work(20)
        scraped = client.get("/metrics").text
        assert counters(scraped) == counters(metrics.render()[0].decode())
    found = counters(scraped)
    assert found["backscroll_steps_total",] == 42
    assert found["backscroll_tokens_total", "input", "scripted"] == sum(agent.provider.sizes)
    assert found["backscroll_alerts_total", "repeated_call"] == 1
    assert found["backscroll_summary_tokens_total", "input"] > 0
    assert "private" not in scraped


def test_clients_cannot_make_endless_series():
    metrics = Metrics(alert_names())
    tokens = dict.fromkeys(("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"), 1)
    for model in ("\ud800", *map(str, range(500))):
        metrics({"type": "usage", "model": model, **tokens})
    assert counters(metrics.render()[0].decode())["backscroll_tokens_total", "input", "other"] == 451


def test_prometheus_scrapes_it_and_answers_every_panel(program, open_chat, serve, tmp_path):
    panels = json.loads(GRAFANA.read_text())["panels"]
    waiting = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    assert len(waiting) >= len(panels) == 11
    agent, target = Agent(open_chat()).work(1), f"127.0.0.1:{serve().base_url.port}"
    job = {"job_name": "backscroll", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    job["authorization"] = {"credentials": TOKEN}
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    line = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
    log, deadline = tmp_path / "prometheus.log", time.monotonic() + 120
    with log.open("w") as sink, subprocess.Popen([*line, "--web.listen-address=127.0.0.1:0"], stderr=sink) as server:
        try:
            while waiting:
                assert time.monotonic() < deadline, waiting
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
                said = log.read_text()
                if "ready to receive" in said and (address := re.search(r"address=(127.0.0.1:[1-9]\d+)", said)):
                    agent.work(5)
                    with rig.client(f"http://{address[1]}") as client:
                        waiting = [query for query in waiting if not answered(client, query)]
        finally:
            server.kill()


def answered(client, query):
    answer = client.get("/api/v1/query", params={"query": query}).json()
    assert answer["status"] == "success", answer
    return any(math.isfinite(float(series["value"][1])) for series in answer["data"]["result"])
