"""What a dataset's rows say of its pictures: sizes, skipped frames, blank keyframes and copies."""

from collections import Counter
from typing import NamedTuple

from kfds.clips.clip import Splits
from kfds.common.text import some
from kfds.splits.copies import SIGNATURE_BYTES, copies_among
from kfds.store.row import Row

NOTABLY_BLANK = 0.05


class Signed(NamedTuple):
    signature: bytes
    seconds: float
    source: str
    source_sha256: str
    splits: Splits


class PictureTotals:
    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.blank = 0
        self.signed: list[Signed] = []

    def add(self, row: Row) -> None:
        for run in row.skipped or ():
            self.skipped[run.reason] += run.num_frames
        if not row.is_dropped:
            self.sizes[row.width, row.height] += 1
        self.blank += row.blank_keyframes or 0
        if row.signature and len(row.signature) == SIGNATURE_BYTES:
            origin = row.source, row.source_sha256, row.splits
            self.signed.append(Signed(row.signature, row.duration_seconds, *origin))

    def summed_up(self, keyframes: int) -> tuple[int | None, list[str]]:
        """How many clips are copies of another source's, if that is known, and notes."""
        notes = []
        if self.blank > NOTABLY_BLANK * keyframes:
            share = self.blank / keyframes
            notes.append(f"{share:.0%} of the keyframes are blank: --skip blank keeps none")
        if not self.signed:
            return None, notes
        signed, count, crossing = self.signed, 0, set()
        for numbers in copies_among([s.signature for s in signed], [s.seconds for s in signed]):
            sides = {signed[number].source: signed[number].splits for number in numbers}
            count += len(sides) - 1
            are_identical = len({signed[number].source_sha256 for number in numbers}) == 1
            if len(set(sides.values())) > 1 and not are_identical:  # those have their own note
                crossing.add(" = ".join(sorted(sides)[:3]))
        if crossing:
            notes.append(f"the same footage in different splits: {some(sorted(crossing), 3)}")
        return count, notes
