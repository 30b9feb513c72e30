# Writes the R files that tests/test_read_r.py reads. Run in this folder: Rscript make.R
suppressMessages({
  library(Biobase)
  library(SingleCellExperiment)
  library(DESeq2)
  library(edgeR)
})
genes <- c("NA", "CDKN1A", "g\u00e8ne")
counts <- matrix(1:12, 3, dimnames = list(genes, c("01", "02", "s3", "s4")))
samples <- data.frame(
  time = c(0, 0.5, 2, 4), arm = factor(c("b", "a", "b", "a"), c("b", "a")),
  age = c(1L, NA, 3L, 4L), note = c("x", NA, "y", "z"), row.names = colnames(counts)
)
features <- data.frame(symbol = c("A", "B", "C"), row.names = genes)
gappy <- counts
gappy[2, 3] <- NA

eset <- ExpressionSet(gappy / 2, AnnotatedDataFrame(samples), AnnotatedDataFrame(features))
se <- SummarizedExperiment(list(tpm = gappy / 2, counts = counts), colData = samples, rowData = features)
ranges <- setNames(GRanges("chr1", IRanges(1:3, width = 5), symbol = features$symbol), genes)
exons <- split(unname(ranges), factor(genes, genes))
mcols(exons) <- features

saveRDS(eset, "eset.rds")
saveRDS(se, "summarized.rds", compress = "xz")
saveRDS(SummarizedExperiment(list(unname(counts)), colData = samples, rowRanges = ranges), "ranged.rds", compress = "bzip2")
saveRDS(SummarizedExperiment(list(counts = counts), colData = samples, rowRanges = exons), "exons.rds")
saveRDS(SingleCellExperiment(list(counts = Matrix::Matrix(counts, sparse = TRUE)), colData = samples, rowData = features), "cells.rds")
dds <- DESeqDataSetFromMatrix(counts, samples, ~arm, rowData = features)
dds@dispersionFunction <- compiler::cmpfun(function(mean) if (mean > 0) sapply(mean, function(x) 1 / x))
metadata(dds) <- list(bytes = as.raw(1:3), base = .BaseNamespaceEnv)
saveRDS(dds, "deseq.rds")
saveRDS(DGEList(counts, samples = samples, genes = features), "edger.rds")
saveRDS(counts, "matrix.rds", compress = FALSE)
saveRDS(counts, "matrix_ascii.rds", ascii = TRUE)
saveRDS(data.frame(tf = "T", confidence = c("A", "C"), target = genes[1:2], mor = c(1, -1)), "regulons.rds")
legacy <- se
legacy@assays <- new("ShallowSimpleListAssays", data = assays(se, withDimnames = FALSE))
attr(legacy@assays, ".xData") <- list2env(list(`.->data` = legacy@assays$data), parent = emptyenv()) # without its methods
saveRDS(legacy, "legacy.rds")
saveRDS(counts[c(1, 2, 2), ], "repeated.rds")
helper <- function(x) x + 1
save(se, counts, helper, file = "workspace.RData")
save(se, eset, file = "two.rda", version = 2)
save(genes, helper, file = "none.rda")
