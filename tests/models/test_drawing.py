import numpy as np
import pytest
from matplotlib import get_data_path

from lookonce_models.imaging import fonts
from lookonce_models.imaging.drawing import draw


@pytest.fixture
def system_fonts(monkeypatch):
    def use(*folders):
        monkeypatch.setattr(fonts, "FOLDERS", folders)
        fonts._system_fonts.cache_clear()
        fonts._path_for.cache_clear()

    yield use
    use()


def drawn(caption):
    return draw(np.zeros((40, 200, 3), np.uint8), [(caption, 0, (0, 20, 9, 39))]).tobytes()


def test_accents_greek_and_cyrillic_need_no_system_font(system_fonts):
    system_fonts()
    letters = "éßőłğệΩάЖїђ"
    assert len({drawn(each) for each in letters + fonts.NO_CHARACTER}) == len(letters) + 1
    assert drawn("e\N{COMBINING ACUTE ACCENT}") == drawn("é")


def test_other_scripts_use_a_system_font(system_fonts, tmp_path):
    system_fonts()
    assert drawn("vélo ძ") == drawn("vélo ღ")
    (tmp_path / "broken.ttf").write_text("not a font")
    system_fonts(str(tmp_path), f"{get_data_path()}/fonts")
    assert drawn("vélo ძ") != drawn("vélo ღ")
    assert [text for text, _ in fonts.runs("vélo ძაღლი ძ 0.9", 16)] == ["vélo ", "ძაღლი ძ", " 0.9"]
