"""rensa_near.py TRAIN TEST THRESHOLD: the test rows that MinHash finds near a train row.

Indexing test and streaming train past it is several times as fast as the other way round.
The rho sketch is not MinHash: it samples positions, and gives no candidates to verify.
"""

import gc
import json
import sys
from fractions import Fraction

import pyarrow as pa
import pyarrow.parquet as pq
from rensa import RMinHash, RMinHashLSH

_PERMUTATIONS, _BANDS, _SEED = 128, 16, 0
_SEPARATORS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))


def words(texts: pa.Array) -> list[list[bytes]]:
    return [text.lower().encode().translate(_SEPARATORS).split() for text in texts.to_pylist()]


def matched_rows(train_path: str, test_path: str, threshold: Fraction) -> set[int]:
    test = words(pq.ParquetFile(test_path).read()["text"])
    index = RMinHashLSH(float(threshold), _PERMUTATIONS, _BANDS)
    index.insert_matrix(RMinHash.digest_matrix_from_token_sets(test, _PERMUTATIONS, _SEED))
    matched: set[int] = set()
    for batch in pq.ParquetFile(train_path).iter_batches(4096):
        train = words(batch["text"])
        sketches = RMinHash.from_token_sets(train, _PERMUTATIONS, _SEED)
        for tokens, candidates in zip(train, index.query_all(sketches), strict=True):
            for row in candidates:
                if row not in matched and _is_near(set(tokens), set(test[row]), threshold):
                    matched.add(row)
    return matched


def _is_near(one: set[bytes], other: set[bytes], threshold: Fraction) -> bool:
    return len(one & other) * threshold.denominator >= len(one | other) * threshold.numerator


if __name__ == "__main__":
    gc.disable()  # there are no cycles, and it would keep walking the token lists
    print(json.dumps(sorted(matched_rows(sys.argv[1], sys.argv[2], Fraction(sys.argv[3])))))
