"""The C engine, as rowfeed.h describes it. Calls that can block release the GIL."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, Protocol, Self, TypeAlias, final

from typing_extensions import Buffer

_Capsule: TypeAlias = object
_Path: TypeAlias = str | bytes
_Progress: TypeAlias = Callable[[str, int, int], object]  # stage, done, total
# Outputs (name, expression or None), the filter, the tables, and the functions for opening.
_Query: TypeAlias = tuple[
    Sequence[tuple[str, str | None]] | None,
    str | None,
    Sequence[tuple[str, Array]],
    Sequence[tuple[str, Function]],
]
_MixSources: TypeAlias = Sequence[tuple[str, Dataset, float]]
_Link: TypeAlias = tuple[str | None, Dataset | _MixSources, int, bool]  # as rf_chain_link
_Batching: TypeAlias = tuple[
    int, Sequence[str], bytes, int, int, str | None, float
]  # as rf_batching

class _Store(Protocol):
    """Called on any thread. An `rf.Error` keeps its status and text; others become I/O errors."""

    def list(self, url: str, /) -> Iterable[tuple[str, int, str]]: ...  # url, size, version
    def browse(self, url: str, /) -> Iterable[tuple[str, int, str]]: ...  # optional
    def read(self, url: str, version: str, offset: int, size: int, /) -> Buffer: ...
    def create(self, url: str, /) -> Any: ...
    def append(self, upload: Any, data: bytes, /) -> object: ...
    def finish(self, upload: Any, keep: bool, /) -> object: ...
    def remove(self, url: str, /) -> object: ...

NEEDS_ROWS: Final[object]

def version() -> str: ...
def retry_after(seconds: float, /) -> None: ...
def instruction_set() -> str: ...
def stopping() -> bool: ...
def codec_is_native(name: str, /) -> bool: ...
def describe_image(file: bytes, /) -> tuple[str, int, int] | None: ...  # format, width, height
def register_codec(
    name: str,
    decompress: Callable[[memoryview, memoryview], int],
    compress: Callable[[memoryview, memoryview], int] | None,
    /,
) -> None: ...
def stop_callbacks() -> None: ...
def check_expression(expression: str, /) -> None: ...
def check_preprocessor(json: str, /) -> None: ...
def vocabulary(json: str, name: str, /) -> str: ...
def check_mix(sources: _MixSources, /) -> None: ...
def convert_tfrecords(
    paths: Sequence[_Path],
    folder: _Path,
    *,
    rank: int = 0,
    world_size: int = 1,
    compression: str = "zstd",
    overwrite: bool = False,
    run_id: str | None = None,
    store: _Store | None = None,
    threads: int = 0,
    progress: _Progress | None = None,
) -> int: ...
def array_from_capsules(schema: _Capsule, array: _Capsule, /) -> Array: ...
def dataset_from_arrow(stream: _Capsule, /) -> Dataset: ...
def dataset_from_outline(outline: bytes, schema: _Capsule, /) -> Dataset: ...

@final
class Array:
    """Arrow data that the engine may borrow. It keeps its buffers and children alive."""

    def __new__(
        cls,
        format: str,
        length: int,
        buffers: Sequence[Any],
        children: Sequence[tuple[str, Array]] = (),
        null_count: int = 0,
    ) -> Array: ...
    def __len__(self) -> int: ...
    def __arrow_c_array__(self, requested_schema: object = None, /) -> tuple[object, object]:
        """For a consumer, such as pyarrow, that moves no child out."""
    @property
    def format(self) -> str: ...

@final
class ArrayReader:
    """Takes an Arrow stream. One without arrays gives an empty one, so that its type is known."""

    def __new__(cls, stream: _Capsule, /) -> ArrayReader: ...
    def __iter__(self) -> ArrayReader: ...
    def __next__(self) -> Array: ...

@final
class Builder:
    """Makes batches of a dataset's rows.

    With `from_arrow` a batch is `from_arrow(array capsule, valid rows, seed, other members)`,
    of which the last three may be None. Otherwise it is a `Batch` of NumPy arrays, each passed
    through `to_tensor` if that is given.
    """

    def __new__(
        cls,
        rows: Dataset | Loader,
        *,
        to_tensor: Callable[[Any], Any] | None = None,
        from_arrow: Callable[[_Capsule, int | None, int | None, Any], Any] | None = None,
    ) -> Builder: ...

@final
class Files:
    """rf_dataset_options, and the calls that take them."""

    def __new__(
        cls,
        paths: Sequence[_Path],
        *,
        query: _Query | None = None,
        limit_files: int = -1,
        missing_as_null: bool = False,
        store: _Store | None = None,
        retries: int = -1,
        index: _Path | None = None,
        root: _Path | None = None,
        surveys: Sequence[bytes] = (),
        snapshot: bytes | None = None,
        only: Sequence[_Path] | None = None,
        manifest: str | None = None,
        split: str | None = None,
        partition_root: _Path | None = None,
        schema: object | None = None,
        prune: bool = False,
        threads: int = 0,
        progress: _Progress | None = None,
    ) -> Files: ...
    def open(self) -> Dataset: ...
    def list(self) -> str: ...  # JSON
    def inspect(self) -> str: ...  # JSON
    def survey(self, part: int, parts: int, /) -> bytes: ...

@final
class Function:
    """`call` gets a dict of NumPy columns if `dense`, or else the capsules of a struct array."""

    def __new__(
        cls, call: Callable[[Any], Array], returns: _Capsule, dense: bool, key: str | None, /
    ) -> Self: ...

@final
class Dataset:
    def rows(self) -> int: ...
    def row_bytes(self) -> int: ...
    def bytes_read(self) -> int: ...
    def files(self) -> list[str]: ...
    def fields(self) -> list[tuple[str, str, list[Any]]]: ...  # name, Arrow format, children
    def schema(self) -> _Capsule: ...
    def query(
        self, query: _Query, *, threads: int = 0, progress: _Progress | None = None
    ) -> Dataset: ...
    def with_functions(self, functions: Sequence[tuple[str, Function]], /) -> Dataset: ...
    def cache(
        self, folder: _Path, *, threads: int = 0, progress: _Progress | None = None
    ) -> Dataset: ...
    def fit(self, query: _Query, *, threads: int = 0, progress: _Progress | None = None) -> str: ...
    def split(
        self,
        fractions: bytes,
        part: int,
        by: str | None,
        seed: int,
        threads: int,
        progress: _Progress,
        /,
    ) -> list[Dataset]: ...  # doubles; part -1 gives all
    def join(
        self, other: Dataset, on: str, key: str | None, into: str | None, progress: _Progress, /
    ) -> Dataset: ...
    def sample(
        self, fraction: float, by: str | None, seed: int, threads: int, progress: _Progress, /
    ) -> Dataset: ...
    def locate(self, rows: Any, /) -> bytes: ...  # int64 in, rf_location out
    def write(
        self,
        folder: _Path,
        *,
        shuffle: bool = False,
        seed: int = 0,
        memory: int = ...,
        scratch: _Path | None = None,
        rank: int = 0,
        world_size: int = 1,
        compression: str = "zstd",
        overwrite: bool = False,
        run_id: str | None = None,
        store: _Store | None = None,
        threads: int = 0,
        progress: _Progress | None = None,
    ) -> None: ...
    def preprocess(self, json: str, /) -> Dataset: ...
    def take(
        self, rows: Any, builder: Builder, *, threads: int = 0, progress: _Progress | None = None
    ) -> Any: ...  # `rows` is contiguous int64
    def find(
        self, column: str, values: Array, *, threads: int = 0, progress: _Progress | None = None
    ) -> bytearray: ...  # int64
    def stream(self, threads: int = 0, /) -> _Capsule: ...
    def preview(self, count: int, /) -> str: ...  # JSON
    def snapshot(self) -> bytes: ...
    def partitions(self, key: str, /) -> str: ...  # JSON
    def partition(self, key: str, value: bytes | None, /) -> Dataset: ...
    def outline(self) -> bytes: ...
    def stretch(
        self,
        *,
        shuffle: int,
        seed: int,
        window_rows: int,
        spread: int,
        weights_column: str | None,
        epoch: int,
        start: int,
        stop: int,
        first_rows: int,
        batch_rows: int,
        byte_limit: int = 0,
        threads: int = 0,
        packed: bool = False,
        draw_seed: int = 0,
        shard: int = 0,
        shards: int = 0,
        aligned: bool = False,
    ) -> _Capsule: ...

@final
class Loader:
    def __new__(
        cls,
        data: Dataset | Sequence[_Link],
        *,
        batch_size: int = 0,
        shuffle: int = 0,  # rf_shuffle
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        remainder: int = 0,  # rf_remainder
        min_batch_size: int = 1,
        epochs: int = 1,
        dense: bool = False,
        window_bytes: int = ...,
        window_rows: int = 0,
        spread: int = 0,
        weights_column: str | None = None,
        weights: Any = None,  # contiguous float64
        threads: int = 0,
        global_batch_size: int = 0,
        shards: int = 0,
        batching: _Batching | None = None,
        on_change: int = 0,  # rf_on_change
        on_error: int = 0,  # rf_on_error
        max_skipped: int = -1,
    ) -> Loader: ...
    def describe(self) -> dict[str, Any]: ...  # rf_loader_info's fields
    def schema(self) -> _Capsule: ...
    def window(self, source: int, /) -> tuple[int, int]: ...  # rows, spread
    def set_epoch(self, epoch: int, /) -> None: ...
    def save(self, at_mark: bool, /) -> str: ...
    def load(self, json: str, earlier: Sequence[Dataset | None], /) -> None: ...
    def earlier_versions(self, json: str, /) -> str: ...
    def moves(self) -> tuple[str, int]: ...  # a state or "", an epoch or -1
    def skip(self, count: int, /) -> None: ...
    def set_weights(self, weights: bytes, /) -> None: ...  # float64
    def prepare(self, progress: _Progress | None, /) -> None: ...
    def measure(
        self,
        source: int,
        values: Dataset | None,
        part: int,
        parts: int,
        threads: int,
        progress: _Progress | None,
        /,
    ) -> bytes: ...
    def adopt_sizes(self, source: int, parts: Sequence[bytes], /) -> None: ...
    def fill(self) -> str: ...  # JSON
    def advice(self) -> str: ...
    def follow(self, json: str, /) -> None: ...
    def split(self, part: int, parts: int, /) -> None: ...
    def rows_at(self, n: int, /) -> bytes: ...  # pairs of int64
    def decoded_rows(self) -> int: ...
    def stream(self) -> _Capsule: ...
    def iterate(self, builder: Builder, /) -> Iterator: ...

@final
class Iterator:
    """`peek` gives the same batch until `pop`, None at the end, or NEEDS_ROWS.

    Any thread may `close`; one that is waiting for a batch then gets an error.
    """

    committed: int
    seed: int  # Of the last batch that `peek` gave.
    def peek(self, timeout: float | None, /) -> Any: ...
    def pop(self) -> None: ...
    def forget(self) -> None: ...  # Drops what is fetched, after a skip or new weights.
    def commit(self) -> None: ...
    def close(self) -> None: ...
    def stretch(self, source: int, /) -> dict[str, Any] | None: ...  # for Dataset.stretch
    def starved(self) -> int: ...
    def supply(self, source: int, array: _Capsule, /) -> None: ...

class IterationBase:
    """`next()` gets a batch from `_direct` or else `_peek`, and then calls each of `_hand_out`."""

    _direct: Iterator | None
    _hand_out: tuple[Callable[[], object], ...]
    _handed_out: int
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...

class BatchBase:
    """A batch's fields."""

    _columns: dict[str, Any]
    _extras: dict[str, Any] | None  # The members that only some batches have.
    num_rows: int
    seed: int | None
    valid: Any

@final
class Writer:
    def __new__(
        cls,
        folder: _Path,
        *,
        rank: int = 0,
        world_size: int = 1,
        compression: str = "zstd",
        overwrite: bool = False,
        run_id: str | None = None,
        store: _Store | None = None,
        resume: Loader = ...,
        commit_every: float = 60,
    ) -> Writer: ...
    def write(self, rows: Array, valid: Any = None, /) -> None: ...  # `valid`: a byte a row
    def finish(self) -> None: ...
    def close(self) -> None: ...
