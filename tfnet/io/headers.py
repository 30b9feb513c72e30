"""What the usual column names mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tfnet.errors import TfnetError, examples
from tfnet.experiment.genes import suggest


def _meaning(pattern: str) -> Callable[[str], bool]:
    """A test of a column name that ignores case, spaces and punctuation."""
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(re.sub(r"[\W_]", "", name.lower())))


_GENE = (
    "(ensembl|entrez|ncbi|hgnc|mgi|external|official|systematic)?"
    "(gene|probe|probeset|feature|transcript|target|tracking|locus)?(short|stable)?(id|symbol|name|tag)?s?"
    "|idref|identifier|orf|yorf|uid|spot|spotid|rownames"
)
_FACT = (
    "chr|chrom|chromosome|chromosomename|seqnames?|strand|band|locus|desc|description|annotation|notes?|gweight|gorder"
    "|(gene|transcript|tx|exon|exonic|cds|eff|effective)?(start|end|stop|length|len|width|size|type|biotype|title)"
    "(position|pos|bp|kb)?|(percent|pct|percentagegene|gene)?gc(content|percent|pct)?|gi|taxid|nexons|exons|exoncount"
    "|basemean|aveexpr|(row)?(mean|average|total|sum)|log2?(fc|foldchange|cpm)|foldchange|lfcse|stat"
    "|(adj)?[pq]val(ue)?|padj|fdr"
)
_TIME = "(time|timepoint)(in)?(s|sec|min|minutes|h|hr|hrs|hours|d|days)?|hours?|minutes?|days?"

names_genes = _meaning(f"(?=..)(?:{_GENE})")
names_gene_fact = _meaning(_FACT)
names_samples = _meaning("(sample|library|array|run)(id|name)?s?|gsm|geoaccession|variable")
names_time = _meaning(_TIME)
names_design = _meaning(
    f"{_TIME}|replicate|biorep|batch|condition|treatment|group|dose|donor|subject|animal|mouse|celltype|genotype|course"
)
names_values = _meaning(
    "(raw|read|norm|normali[sz]ed|est|log2?)?(values?|expr|exprs|expression|counts?|tpm|fpkm|rpkm|cpm|intensity|"
    "abundance|signal|ratio|level)|numreads|reads"
)
names_total = _meaning("(grand)?totals?|sum")
names_errors = _meaning("se|sem|stderr|stderror|standarderror")


def find_column(header: Sequence[str], name: str, file: str) -> int:
    """The position of the column that the user named, in whatever letter case."""
    for spell in (str, str.casefold):
        spelled = [spell(column) for column in header]
        if spell(str(name)) in spelled:
            return spelled.index(spell(str(name)))
    raise TfnetError(
        f"{file} has no column {name!r}.{suggest(str(name), header)} Its columns are {examples(header, 12)}."
    )
