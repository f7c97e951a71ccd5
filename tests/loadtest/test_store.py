from lookonce_loadtest.benchmarks import store
from tests.events.test_crashes import what_is_kept


def test_the_benchmark_fills_every_day_and_times_every_report(
    tmp_path, photos, monkeypatch, capsys
):
    monkeypatch.setattr(store, "CROSSINGS_A_DAY", 10)
    monkeypatch.setattr(store, "ROUNDS", 1)
    store.fill(tmp_path, 3)
    kept, _ = what_is_kept(tmp_path)
    times = [each["time"] for each in kept]
    assert (len(kept), times == sorted(times)) == (3 * 20 * 10 * 3, True)
    store.time_reports(tmp_path, photos, 3, 0.3)
    assert capsys.readouterr().out.count("| A week by the hour |") == 2
