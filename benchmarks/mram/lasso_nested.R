# cv.glmnet for each left-out gene, on the folds and penalties that our side uses.
# Usage: Rscript lasso_nested.R FOLDER THREADS THRESHOLD
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
load <- function(name) as.matrix(read.table(file.path(arguments[1], name)))
x <- load("x.txt"); y <- load("y.txt")[, 1]; folds <- load("folds.txt")

choose <- function(problem) {
  used <- folds[problem, ] >= 0
  centred <- scale(x[used, ], scale = FALSE)
  largest <- max(abs(crossprod(centred, y[used])) / sqrt(colMeans(centred^2))) / sum(used)
  lambda <- largest * 10^seq(0, -4, length.out = 100)
  fit <- cv.glmnet(x[used, ], y[used], family = "binomial", lambda = lambda, type.measure = "mse",
                   foldid = folds[problem, used] + 1, thresh = as.numeric(arguments[3]), maxit = 1e8)
  c(min(fit$cvm) / 2, fit$index[, 1] - 1)  # glmnet adds up the squared errors of both classes
}

seconds <- system.time(chosen <- parallel::mclapply(seq_len(nrow(folds)), choose, mc.cores = as.integer(arguments[2])))
cat(seconds[["elapsed"]], unlist(chosen), "\n")
