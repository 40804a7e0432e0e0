"""How a TableDesign is stored."""

from itertools import chain
from operator import attrgetter

from fastreg._effects.effect_values import EFFECTS
from fastreg._formula.design import Design
from fastreg._formula.formula import Slopes
from fastreg._formula.terms import FACTOR, TERM, VALUES, uses_in
from fastreg._formula.variables import VARIABLE
from fastreg._inference.error_choice import COVARIANCES, ErrorChoice
from fastreg._inputs.rows import Labels
from fastreg._levels.calendars import CALENDAR
from fastreg._levels.lookalikes import LOOSE, USUAL
from fastreg._levels.saved_values import LEVELS
from fastreg._models.coding import Coded
from fastreg._models.panel import PANEL
from fastreg._models.specification import Subset
from fastreg._models.table_design import TableDesign
from fastreg._storage.codec import (
    FLAG,
    INTEGER,
    MAPPING,
    NAMES,
    TEXT,
    Kind,
    many,
    maybe,
    one_of,
    plain,
    record,
    row,
    same,
)
from fastreg._storage.state import State
from fastreg._tables.read_options import ReadOptions


def _by_column(kind: Kind) -> Kind:
    return MAPPING.where(lambda own: many(kind).read(list(own.values()), "spelling") is not None)


_SPELLING = record(
    dict,
    decimal=one_of(".", ",", None),
    thousands=one_of(".", ",", ""),
    date_format=TEXT.where(lambda own: ReadOptions(date_format=own)),  # That checks it.
    units=_by_column(TEXT),
    date_orders=_by_column(one_of("day first", "month first")),
    keeping_na=many(TEXT),
)
_CONVENTIONS = record(
    dict,
    na=many(plain(str, int, float, bool)),
    not_na=many(TEXT),
    merged=_by_column(one_of(USUAL, LOOSE)),
    layout=maybe(many(TEXT)),
    spelled=maybe(_SPELLING),
    whole_percent=FLAG,
)
_DESIGN = record(Design, variables=many(VARIABLE).at("columns"), terms=many(TERM))
_LABELS = record(Labels, clusters=many(NAMES, into=tuple), unit=maybe(NAMES), time=maybe(NAMES))
_ERRORS = record(
    ErrorChoice,
    cov=one_of(*COVARIANCES),
    lags=maybe(INTEGER.where(lambda lags: lags >= 0)),
    labels=_LABELS,
    step=maybe(CALENDAR),
)
_CODED = record(Coded, design=_DESIGN, n_endogenous=INTEGER, n_exogenous=INTEGER).where(
    lambda own: 0 < own.n_endogenous <= own.n_endogenous + own.n_exogenous < len(own.design.terms)
)
_FIELDS = record(
    dict,
    response=FACTOR,
    read=many(VARIABLE.via(lambda each: each._replace(levels=None), same)),
    weights=maybe(TEXT),
    effects=maybe(EFFECTS),
    conventions=_CONVENTIONS,
    loose_names=FLAG,
    offset=maybe(FACTOR),
    slopes=many(TERM.via(attrgetter("factors"), Slopes), into=tuple),
    panel=maybe(PANEL),
    clusters=many(NAMES, into=tuple),
    split=maybe(row(Subset, TEXT, LEVELS, INTEGER)),
    counts=TEXT.unless(None),
    instrumented=_CODED.unless(None),
    errors=_ERRORS.unless(None),
)


def table_state(table: TableDesign) -> State:
    return _DESIGN.write(table.design) | {"target": table.response.label} | _FIELDS.write(table)


def _check_table(table: TableDesign) -> None:
    own = [table.response, *filter(None, [table.offset])]
    own += chain(*(each.factors for each in table.slopes))
    needed = uses_in([tuple(own)])
    needed |= {(name, True) for names in table.clusters for name in names}
    if table.split is not None:
        needed.add((table.split.column, True))
    needed |= {(name, False) for name in (table.weights, table.counts) if name is not None}
    if table.errors:
        needed |= {(name, True) for name in chain(*table.errors.labels.columns())}
    known = {variable.use for variable in [*table.read, *table.design.variables]}
    if any(factor.coding != VALUES for factor in own) or not known >= needed:
        raise ValueError("its columns are damaged: they lack its response or its weights")
    if table.effects:
        counts = [len(each.slopes.names) if each.slopes else 0 for each in table.effects.each]
        if [len(each.factors) for each in table.slopes] != (counts if any(counts) else []):
            raise ValueError("the slopes of its effects are damaged")


def restore_table(state: State) -> TableDesign:
    design = _DESIGN.read(state)
    table = TableDesign(design, **_FIELDS.read(state, features=len(design.names)))
    _check_table(table)
    return table
