site_name: gzsl-zoo
site_description: Generalised zero-shot learning, with swappable parts and one fair protocol
strict: true
exclude_docs: |
  scores.csv
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: |
  methods/*.md
theme:
  name: material
  font: false  # the pages then load nothing from elsewhere
  features: [content.code.copy, navigation.sections, navigation.footer]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight, { toc: { permalink: true } }]
nav:
  - Start:
      - index.md
      - choosing.md
      - own-data.md
      - glossary.md
  - Classifying your data:
      - import.md
      - more-evidence.md
      - deploy.md
  - Research:
      - data.md
      - runs.md
      - recipes.md
      - maps.md
      - experiments.md
      - reports.md
      - plugins.md
      - gpu.md
  - Methods and figures:
      - methods/index.md
      - results.md
      - performance.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/interfaces.md
      - reference/parts.md
  - The project:
      - architecture.md
      - contributing.md
