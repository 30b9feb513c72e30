"""The post-transcriptional modification model: `published` is the paper's, `network` and `activity` the default."""
