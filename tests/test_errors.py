import pickle

import pytest

from hsizoo.errors import InputError, Setting, settings_under


@pytest.mark.parametrize(("group", "spelt"), [("test", "test.column"), ("", "column")])
def test_a_setting_is_spelt_as_its_verb_takes_it_and_a_file_name_stays(group, spelt):
    inner = InputError("data.column=.gpkg has several columns. Give ", Setting("data.column"), "=.")
    assert str(inner).endswith("Give data.column=.")
    with pytest.raises(InputError) as raised, settings_under(group):
        raise InputError("Row 3: ", inner)
    expected = f"Row 3: data.column=.gpkg has several columns. Give {spelt}=."
    assert str(raised.value) == str(pickle.loads(pickle.dumps(raised.value))) == expected
