"""The command's grammar."""

import argparse
import re
from datetime import timedelta
from typing import NoReturn

from fastreg._base.version import __version__

READING_FLAGS = {
    "sep": ("CHAR", "the separator, or 'tab'"),
    "quote": ("CHAR", "the quotation mark, or '' if there is none"),
    "decimal": ("CHAR", "the decimal mark: . or ,"),
    "thousands": ("CHAR", "the mark that groups digits"),
    "date_format": ("FORMAT", "how dates are spelled, such as %%d/%%m/%%Y"),
    "encoding": ("NAME", "of a file that is not UTF-8, such as cp1252"),
    "sheet": ("NAME", "of a workbook; or its position from 1"),
    "match": ("HOW", "exact or loose: whether levels such as AA and Aa stay apart"),
}


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastreg: error: {message}; see '{self.prog} --help'\n")


def _step(text: str) -> float | timedelta | str:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([a-z]*)", text)
    if found and not found[2]:
        return float(text)
    for unit in ("weeks", "days", "hours", "minutes", "seconds"):
        if found and found[2] != "m" and unit.startswith(found[2]):
            return timedelta(**{unit: float(found[1])})
    return text


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="CSV, TSV, Parquet, Arrow, Stata, a workbook or a zip; a folder; a glob; "
        "or - for standard input",
    )
    group = parser.add_argument_group("reading", "for files that cannot be read without a hint")
    group.add_argument(
        "--na", action="append", metavar="WORD", help="another spelling of missing; repeatable"
    )
    group.add_argument(
        "--not-na", action="append", metavar="WORD", help="a level, such as NA, that is not missing"
    )
    for name, (metavar, meaning) in READING_FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=meaning)
    group.add_argument("--skip", type=int, metavar="N", help="lines to skip above the table")
    group.add_argument(
        "--rows", type=int, metavar="N", help="the table's rows, if something else follows them"
    )


def make_parser() -> argparse.ArgumentParser:
    parser = _OneLineParser(prog="fastreg", description="Linear regression on files of any size.")
    parser.add_argument("--version", action="version", version=f"fastreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        # A flag that is added later must not break an abbreviation that someone relies on.
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    fit = command("fit", "fit a model and print its summary")
    model = fit.add_mutually_exclusive_group(required=True)
    model.add_argument("--target", metavar="COL", help="a name, or a position from 1")
    model.add_argument("--formula", metavar="TEXT", help="such as 'y ~ x + log(z) | firm + year'")
    fit.add_argument(
        "--features", action="append", metavar="A,B", help="default: every usable column"
    )
    fit.add_argument(
        "--categorical", action="append", metavar="C,D", help="columns to treat as categories"
    )
    fit.add_argument("--weights", metavar="COL", help="a column of precision weights")
    fit.add_argument("--counts", metavar="COL", help="how many equal rows each one stands for")
    fit.add_argument("--method", choices=("normal", "gd"), default="normal")
    fit.add_argument("--save", metavar="MODEL", help="write the model as JSON")
    fit.add_argument("--plot", metavar="PNG", help="draw the fitted line, or the residuals")
    fit.add_argument("--json", action="store_true", help="print the summary as JSON")
    fit.add_argument(
        "--by", action="append", metavar="COL", help="write a CSV row with a fit for each group"
    )
    fit.add_argument("-o", "--output", metavar="OUT", help="for --by; default: standard output")
    errors = fit.add_argument_group("standard errors")
    errors.add_argument(
        "--cov", metavar="KIND", help="classical, HC0 to HC3, cluster, CR2, CR3, HAC or DK"
    )
    errors.add_argument("--cluster", action="append", metavar="A,B", help="up to three columns")
    errors.add_argument("--lags", type=int, metavar="N", help="for HAC and DK")
    errors.add_argument("--time", metavar="COL", help="for lagged terms, HAC and DK")
    errors.add_argument("--unit", metavar="COL", help="for lagged terms and HAC on a panel")
    errors.add_argument(
        "--step",
        type=_step,
        help="in time: a number, a duration such as 7d or 15min, month, quarter, year or distinct",
    )
    _add_reading_flags(fit)

    predict = command("predict", "write a row of predictions for each input row")
    predict.add_argument("model", metavar="MODEL", help="from 'fastreg fit --save'")
    predict.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="CSV, or by its suffix Parquet or Feather; default: standard output",
    )
    predict.add_argument(
        "--interval", type=float, metavar="LEVEL", help="add a prediction interval, such as 0.95"
    )
    predict.add_argument("--weights", metavar="COL", help="the new rows' weights, for --interval")
    predict.add_argument(
        "--keep", action="append", metavar="A,B", help="columns to copy to the output"
    )
    predict.add_argument(
        "--unseen",
        choices=("raise", "nan"),
        default="raise",
        help="for a level that the fit never saw",
    )
    _add_reading_flags(predict)

    show = command("show", "print a saved model's summary")
    show.add_argument("model", metavar="MODEL", help="from 'fastreg fit --save', or from save()")
    show.add_argument("--json", action="store_true", help="print it as JSON")

    command("info", "print the version, backend, ISA and count of threads")
    return parser
