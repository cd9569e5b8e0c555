"""What a command shows, as plain data. The terminal, Markdown and HTML only draw it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
from turnnat_ray.io.tables import Row, RowsById
from turnnat_ray.report.blocks import Block, Cell, Code, ListItem, Table
from turnnat_ray.report.charts import Chart
from turnnat_ray.report.highlights import MomentCount
from turnnat_ray.scoring.moments import Moment, MomentKind, SpanS
from turnnat_ray.scoring.timeline import Caption

Drawing = Mapping[str, Any]
"""JSON for the page's scripts to draw."""
_STEMS_OF_ANY_LIST = {
    "manifest",
    "manifests",
    "metadata",
    "index",
    "list",
    "generated",
    "train",
    "val",
    "dev",
    "test",
}
_NATS = Cell("nats", "A unit of surprise. Each one more means 2.7 times less likely.")


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: Cell
    meaning: str


@dataclass(frozen=True)
class Section:
    """A part of the page, with a link in its menu."""

    id: str
    title: str
    intro: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    bullets: Sequence[str] = ()
    code: Sequence[Code] = ()
    """In HTML only the first block is open at first."""
    folded: Sequence[Table] = ()
    """Tables for looking things up, which open on request."""
    tiles: Sequence[Tile] = ()
    other_terms: Sequence[Cell] = ()
    """Terms to explain that head a row, and no column."""

    @property
    def all_tables(self) -> list[Table]:
        return [*self.tables, *self.folded]

    @property
    def terms(self) -> list[Cell]:
        """The tables' headings that need explaining, each once."""
        headings = (cell for table in self.all_tables for cell in table.header)
        terms = {c.text: c for c in (*headings, *self.other_terms) if c.note}.values()
        return [*terms, _NATS] if any("nats" in term.note for term in terms) else [*terms]


class StageBar(NamedTuple):
    """A stage's part of a wait, which is drawn below the lanes."""

    label: str
    shade: str
    """A name in the page's palette."""
    span_s: SpanS


class TimelineView(NamedTuple):
    """What is drawn of one recording or clip: its lanes of speech, and a plot below them."""

    title: str
    note: str
    span_s: SpanS
    audio: AudioReference | None
    lanes: Sequence[tuple[str, Sequence[int]]]
    """Each speaker's name, and the frames at which their speech starts and ends, in turn."""
    phrases: Sequence[Caption]
    plot: Drawing
    """What timeline.js draws below the lanes."""
    no_moments: str
    focus_s: SpanS | None = None
    """What is played of it when a row's two clips are played in turn."""
    is_edit: bool = False
    """Whether that stretch is a pair's edit, and is marked as one."""
    judged_from_s: float = 0
    stages: Sequence[StageBar] = ()


class ExplorerRow(NamedTuple):
    """A recording or a pair."""

    id: str
    group: str
    cells: Sequence[tuple[str, float | str | None]]
    """Each cell's text, and what it sorts by."""
    clips: Sequence[TimelineView] = ()
    """None are kept of most recordings of a large run."""
    has_agent: bool = False
    n_moments: int | None = None
    """How many faults it has, or without an agent findings, listed or not."""
    duration_s: float | None = None


@dataclass(frozen=True)
class Explorer:
    """Lists of moments and of recordings, and the timelines of the one that is chosen."""

    title: str = ""
    intro: str = ""
    header: Sequence[str] = ()
    rows: Sequence[ExplorerRow] = ()
    """The first few of `n_rows`."""
    n_rows: int = 0
    moments: Sequence[Moment] = ()
    """In the order in which they are kept and given audio, where there is no room for all."""
    kinds: Sequence[MomentKind] = ()
    counts: Sequence[MomentCount] = ()
    """The moments of the whole run, counted. Without this, those listed are counted."""
    audio: Mapping[str, AudioReference] = field(default_factory=dict)
    """The audio of the recordings that have no clips, by id."""
    has_agent: bool = False
    """Whether there is an agent, whose faults are then shown first."""
    names_worst: bool = False
    """Whether the page's answer speaks of the first moment, so that a button can play it."""
    row_noun: str = "recording"
    moment_noun: str = "finding"
    group_noun: str = "group"
    where_all_rows: str = ""
    where_all_moments: str = ""
    sides: Sequence[str] = ()
    """What a row's two clips are called, where it has two."""
    examples: Sequence[Moment] = ()
    """The moments that the page's text points at, which are given audio first."""
    excerpt_folders: Sequence[str] = ()
    """Other runs, whose stored excerpts are of the same audio."""
    point_times_s: Mapping[Moment, float] = field(default_factory=dict)
    """For a detector's mistake, the time of the labelled point that it was made at."""


class Problem(NamedTuple):
    """A failure or a warning, and the recording that it is about."""

    kind: str
    id: str
    text: str


class ThingToFix(NamedTuple):
    """One thing to fix: how often it happens, where to hear it, and what to change."""

    headline: str
    details: str
    examples: Sequence[tuple[ListItem, str]]
    """Each with its address in the explorer."""
    remedy: str


@dataclass(frozen=True)
class Page:
    """All that a finished run shows, but for its audio."""

    title: str
    answer: Sequence[str]
    """Plain sentences, the most important first. Every form opens with them."""
    brief: Sequence[Block] = ()
    """What follows the answer in the terminal and in `summary.md`. The rest is the report's."""
    subtitle: str = ""
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    explorer: Explorer = field(default_factory=Explorer)
    closing: Sequence[Section] = ()
    """The sections that follow the explorer."""
    problems: Sequence[Problem] = ()
    """The first few of `n_problems`."""
    n_problems: int = 0
    advice: Sequence[ThingToFix] = ()
    """What to fix first in an agent. The brief has it too."""
    left_out: str = ""
    """What a copy to share does not hold, and what it still does."""
    origin: str = ""
    """The end of its manifest's path, which tells it from a run of another folder's calls."""
    limits_s: Mapping[str, float] = field(default_factory=dict)
    """The run's limits, by their flags."""

    def stated(self, meaning: str) -> str:
        """Put the run's own limits where a measure's meaning names their flags."""
        for flag, limit_s in self.limits_s.items():
            meaning = meaning.replace(flag, f"{limit_s:g} s")
        return meaning


class FinishedRun(NamedTuple):
    """A run's page, and the way to what that leaves out."""

    page: Page
    rows: RowsById | None = None
    """A table with a row for every recording or pair."""
    explorer_of: Callable[[Sequence[Row]], Explorer] = lambda _: Explorer()
    """Takes some of those rows, and lists just them, each with its timeline."""


def path_end(location: str) -> str:
    """Return enough of a path to tell it from its neighbours.

    >>> path_end("/home/ann/results/v2")
    'results/v2'
    """
    return "/".join(redact(location).rstrip("/").split("/")[-2:])


def name_of(location: str) -> str:
    """Name a run after its input, or after a folder above it where its own name says nothing.

    >>> name_of("/calls/march.csv"), name_of("/calls/march/manifests/test.csv")
    ('march', 'march')
    """
    names = [stem := storage.stem(location), *reversed(location.split("/")[:-1])]
    return next((one for one in names if one and one.casefold() not in _STEMS_OF_ANY_LIST), stem)
