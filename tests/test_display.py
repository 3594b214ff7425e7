import numpy as np

import snpcore


def test_model_repr_and_html_show_top_snps_with_escaped_ids(signal_study):
    snps = signal_study.snps.assign(id="<b>" + signal_study.snps["id"])
    model = snpcore.fit(
        snpcore.Study.from_arrays(signal_study.to_numpy(), signal_study.status, snps=snps)
    )
    top_snp = signal_study.effects.sort_values("variance")["id1"].iloc[-1]
    assert model.heaviest(1)["id"].item() == f"<b>{top_snp}"
    assert repr(model).splitlines()[3].split()[2] == f"<b>{top_snp}"
    assert f"<td>&lt;b&gt;{top_snp}</td>" in model._repr_html_()


def test_empty_table_is_omitted():
    model = snpcore.fit(snpcore.simulate(100, 100, 200))
    assert repr(model).endswith("the base rate.")
    assert "<table" not in model._repr_html_()


def test_model_shows_weight_of_missing_call():
    status = np.repeat([0, 1], 50)
    calls = np.where(status == 1, -1, np.arange(100) % 3)[:, None]
    model = snpcore.fit(snpcore.Study.from_arrays(calls, status), "published")
    header, row = (line.split() for line in repr(model).splitlines()[-2:])
    assert float(row[header.index("weight_missing")]) > 1
