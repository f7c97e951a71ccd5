import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import tzlocal.unix

from lookonce_models.errors import OptionError
from lookonce_server import settings
from lookonce_server.settings import Settings


@pytest.fixture(autouse=True)
def _forget_the_zone(monkeypatch):
    monkeypatch.setattr(tzlocal.unix, "_cache_tz", None)
    settings.machine_zone.cache_clear()
    yield
    settings.machine_zone.cache_clear()


def test_tz_names_the_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    assert str(Settings(camera=["door=0"]).local_zone) == "Asia/Kathmandu"


@pytest.mark.parametrize("text", ["UTC0", "CET-1CEST", "Europe", "/no/file"])
def test_a_zone_with_no_name_stops_only_a_server_with_cameras(monkeypatch, text):
    monkeypatch.setenv("TZ", text)
    assert str(Settings().local_zone) == "UTC"
    assert str(Settings(camera=["door=0"], timezone="Asia/Tokyo").local_zone) == "Asia/Tokyo"
    with pytest.raises(OptionError, match="give --timezone"):
        assert Settings(camera=["door=0"]).all_cameras


def test_a_name_that_the_clock_belies_is_not_believed(monkeypatch):
    zones = map(ZoneInfo, ["Asia/Tokyo", "UTC"])
    offset = time.localtime().tm_gmtoff
    stale = next(each for each in zones if datetime.now(each).utcoffset().seconds != offset)
    monkeypatch.delenv("TZ", raising=False)
    monkeypatch.setattr(settings, "get_localzone", lambda: stale)
    assert settings.machine_zone() is None
