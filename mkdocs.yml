site_name: tfnet
site_description: Transcription-factor activity and targets from gene-expression time courses
use_directory_urls: false # so that site/index.html also works from disk
exclude_docs: |
  _site/
  *.py
  *.pyc
hooks: [docs/_site/hooks.py]
extra_css: [site.css, highlight.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # it would be an outside request
  navigation_depth: 2

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            extensions: [docs/_site/docstrings.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - Start:
      - Which method?: index.md
      - Overview and installation: overview.md
      - Your own table: vignettes/1_your_own_table.md
  - Vignettes:
      - p53 with HVDM: vignettes/2_p53_with_hvdm.md
      - RNA-seq with many TFs: vignettes/3_rnaseq_many_tfs.md
      - Yeast with PTMM: vignettes/4_yeast_with_ptmm.md
      - From single cells: vignettes/5_single_cells.md
      - Comparing methods: vignettes/6_comparing_methods.md
  - Guide:
      - Designing the experiment: design.md
      - Reading your files: formats.md
      - Priors: priors.md
      - Single cells: single-cells.md
      - Data sets: datasets.md
      - The data object: data-object.md
      - Plots: plots.md
      - The report: report.md
      - Results in other tools: export.md
      - The command line: cli.md
  - Methods:
      - HVDM: hvdm.md
      - PTMM: ptmm.md
      - Baselines: baselines.md
      - Comparing methods: compare.md
      - Simulation: simulate.md
  - Benchmarks: # hooks.py adds the other pages of this folder
      - benchmarks/index.md
  - Project:
      - API reference: api.md
      - Architecture: architecture.md
