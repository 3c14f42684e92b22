from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry

from admission.certificates.files import FileCertificates
from admission.certificates.renewal import Identity
from admission.certificates.tls import LARGEST_PEM, ServingTls
from admission.metrics import Metrics
from vpa_core.failure import Fatal

DAY = timedelta(days=1)
GOOD = Identity.make({"localhost"}, DAY, datetime.now(UTC))
EXPIRED = Identity.make({"localhost"}, DAY, datetime.now(UTC) - 2 * DAY)


async def load(directory, certificate=GOOD.pair.certificate, key=GOOD.pair.key, ca=GOOD.ca):
    """The CA bundle to register, and the expiry of what is served. None leaves a file out."""
    paths = (directory / "cert", directory / "key", directory / "ca")
    for path, content in zip(paths, (certificate, key, ca), strict=True):
        if content is not None:
            path.write_bytes(content)
    registry = CollectorRegistry()
    tls = ServingTls("tls1_2", "", Metrics(registry).certificate_expiry)
    bundle = await FileCertificates(*paths, tls, None, reload=False).load()
    return bundle, registry.get_sample_value("podfit_admission_certificate_expiry_timestamp_seconds")


@pytest.mark.parametrize(
    "saved",
    [
        lambda pem: pem.replace(b"\n", b"\r\n"),
        lambda pem: b"\xef\xbb\xbf" + pem,
        lambda pem: b"Bag Attributes: none\n\n" + pem.rstrip(),
    ],
    ids=["Windows line ends", "a byte order mark", "a title and no last line end"],
)
async def test_files_load_as_other_tools_save_them(tmp_path, saved):
    _, expires = await load(tmp_path, saved(GOOD.pair.certificate), saved(GOOD.pair.key), saved(GOOD.ca))
    assert expires == GOOD.pair.expires.timestamp()


async def test_a_chain_and_its_key_may_share_one_file(tmp_path):
    combined = GOOD.pair.key + GOOD.pair.certificate + GOOD.ca
    assert await load(tmp_path, combined, combined) == (GOOD.ca, GOOD.pair.expires.timestamp())


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"certificate": None}, "No such file.*--tls-secret"),
        ({"certificate": b""}, "not a matching pair"),
        ({"key": EXPIRED.pair.key}, "not a matching pair"),
        ({"key": b"x" * (LARGEST_PEM + 1)}, "at most 16 KiB"),
        ({"ca": GOOD.pair.key}, "ca holds no PEM certificate"),
    ],
)
async def test_unusable_files_end_the_process_with_the_cause(tmp_path, files, words):
    with pytest.raises(Fatal, match=words):
        await load(tmp_path, **files)


async def test_an_expired_certificate_is_reported(tmp_path, caplog):
    await load(tmp_path, EXPIRED.pair.certificate, EXPIRED.pair.key)
    assert "has expired" in caplog.text
