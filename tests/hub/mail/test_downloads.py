import random

from postbell.hub.mail.attachments import SLICE_BYTES
from tests.harness import refused


def test_a_file_arrives_whole_wherever_its_last_slice_ends(hub):
    for size in (0, 1, SLICE_BYTES, 2 * SLICE_BYTES + 1):
        content = random.Random(size).randbytes(size)
        assert hub.owner.download(hub.owner.attach("data.bin", content).id) == content


def test_a_file_that_was_cut_lengthened_or_changed_is_refused_before_any_of_it_is_sent(hub):
    content = bytes(2 * SLICE_BYTES)
    file = hub.owner.attach("data.bin", content)
    for damaged in (content[:10], content + b"x", content[:-1] + b"x"):
        hub.do(lambda act, damaged: act.tx.execute("UPDATE blobs SET content = :damaged", damaged=damaged), damaged)
        with refused("damaged_attachment"):
            hub.owner.download(file.id)
