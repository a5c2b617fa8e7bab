import rowfeed as rf
from rowfeed.lightning import DataModule


def test_printing_a_data_module_opens_and_fits_nothing(numbered):
    ds = rf.Dataset(numbered(10))
    preprocessor = rf.Preprocessor({"x": "standardize(id)"})
    data = DataModule(ds, {"a": "absent"}, preprocessor=preprocessor, batch_size=2)
    assert str(data) == f"DataModule(train={ds!r}, val['a']='absent')"
    assert not preprocessor.is_fitted
