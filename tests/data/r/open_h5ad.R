# Opens a.h5ad with rhdf5, the library under zellkonverter's and anndataR's R readers.
suppressMessages({
  library(rhdf5)
  library(SummarizedExperiment)
})
file <- h5read("a.h5ad", "/")
read_frame <- function(name) {
  layout <- h5readAttributes("a.h5ad", name)
  columns <- lapply(file[[name]][layout$`column-order`], function(column) {
    if (!is.list(column)) {
      return(as.vector(column))
    }
    stopifnot(setequal(names(column), c("categories", "codes")))
    factor(as.integer(column$codes), seq_along(column$categories) - 1, column$categories)
  })
  DataFrame(columns, row.names = as.vector(file[[name]][[layout$`_index`]]), check.names = FALSE)
}
experiment <- SummarizedExperiment(list(counts = file$X), rowData = read_frame("var"), colData = read_frame("obs"))
write.csv(rowData(experiment), "rowData.csv")
write.csv(colData(experiment), "colData.csv")
saveRDS(experiment, "back.rds")
