"""The keywords of SQL, which may be stored even from a statement that did not parse."""

from __future__ import annotations

from functools import cache

from sqlglot.dialects.dialect import Dialect

# sqlglot matches these by their text, or does not know the statements that use them.
_MORE = """
    abort action add after always analyse append assert atomic attach before buffers bulk call caller cascade cascaded
    catalog catch checkpoint clone close collect columns committed compression concurrently conflict continue
    credentials csv cursor data day deallocate declare deep deferred delimited delimiter diagnostics directory discard
    disk do dumpfile dynamic each elseif elsif every exception exchange exclusive exec exit export extension fields file
    files flow foreach gzip header hour identified if immediate incremental infile inpath isolation json leave let level
    lines local location login loop mask matched maxerror minute month no nothing notice nulls open orc others outfile
    owner parquet partitions password path perform plpgsql policy prepare program purge raise rebuild record refresh
    reindex release repeat reset restart restore restrict resultset return role routine rule savepoint schedule
    search_path second serializable server shallow sql stdin stdout stream streaming swap synonym tables task terminated
    throw to tran transaction transfer trigger try type undrop unload until uri uris user vacuum variable verbose while
    without work year zone zorder
    alert auto cdc changes deduplicate dictionary event flashback import instead once owned package pipe rowtype
    subscription
"""


@cache
def keywords_of(dialect_name: str | None) -> frozenset[str]:
    """Return a dialect's keywords, types and built-in functions, in lower case."""
    dialect = Dialect.get_or_raise(dialect_name)
    parser = dialect.parser_class
    tables = (parser.PROPERTY_PARSERS, parser.CONSTRAINT_PARSERS, parser.FUNCTIONS, parser.FUNCTION_PARSERS)
    phrases = [*dialect.tokenizer_class.KEYWORDS, *(phrase for table in tables for phrase in table), _MORE]
    return frozenset(" ".join(phrases).lower().split())
